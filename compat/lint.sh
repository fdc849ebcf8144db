#!/usr/bin/env bash
# Lints and type-checks the drivers that are not in Go. Run install.sh first.
set -euo pipefail

cd "$(dirname "$0")"
cache=${WEIR_COMPAT_CACHE:-$HOME/.cache/weir-compat}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

(
	cd python
	"$cache/python/bin/ruff" check --no-cache
	"$cache/python/bin/ruff" format --no-cache --diff
	"$cache/python/bin/mypy" --cache-dir "$scratch/mypy" .

	# The Quix application has the same rules, and packages of its own.
	"$cache/python/bin/ruff" check --no-cache --config pyproject.toml ../quix
	"$cache/python/bin/ruff" format --no-cache --config pyproject.toml --diff ../quix
	"$cache/python/bin/mypy" --cache-dir "$scratch/mypy-quix" --python-executable "$cache/quix/bin/python" ../quix
)

# Node's tools look for node_modules beside the source.
cp -r js "$scratch"
ln -s "$cache/js/node_modules" "$scratch/js"
(
	cd "$scratch/js"
	node_modules/.bin/eslint --max-warnings 0
	node_modules/.bin/tsc
)

# Some of the other jars name, in their manifests, jars that are not there.
javac -J-XX:TieredStopAtLevel=1 -Xlint:all -Werror -cp "$(echo "$cache"/kafka/kafka-clients-*.jar)" -d "$scratch" java/*.java
# Google's rules only warn unless told otherwise.
java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dorg.checkstyle.google.severity=error -cp "$cache/checkstyle/*" \
	com.puppycrawl.tools.checkstyle.Main -c /google_checks.xml java/*.java
