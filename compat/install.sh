#!/usr/bin/env bash
# Installs the stock Kafka clients, Apache Kafka and the drivers' linters, pinned,
# outside the repository. A part whose pins have not changed is left alone.
#
#   install.sh [PART...]    of: kcat python quix js kafka checkstyle (default: all)
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${WEIR_COMPAT_CACHE:-$HOME/.cache/weir-compat}

# pinned PART FILE... fills $cache/PART by calling PART_into, unless it was made from these files.
pinned() {
	local part=$1 dir=$cache/$1 pins
	shift
	pins=$(cat "$@" | cksum)
	[[ -f $dir/.pins && $(<"$dir/.pins") == "$pins" ]] && return
	echo "installing $part in $dir"
	rm -rf "$dir"
	mkdir -p "$dir"
	"${part}_into" "$dir"
	echo "$pins" >"$dir/.pins"
}

venv_into() {
	python3 -m venv "$2"
	"$2/bin/pip" install --quiet --requirement "$here/$1/requirements.txt"
}
python_into() { venv_into python "$1"; }
quix_into() { venv_into quix "$1"; }

js_into() {
	cp "$here"/js/package{,-lock}.json "$1"
	npm ci --silent --prefix "$1"
}

jars_into() {
	mvn --batch-mode --quiet --file "$here/java/pom.xml" --activate-profiles "$1" \
		dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$2"
}
kafka_into() { jars_into kafka "$1"; }
checkstyle_into() { jars_into checkstyle "$1"; }

# The Debian release pins kcat, and the librdkafka under it.
install_kcat() {
	command -v kcat >/dev/null && return
	if [[ $EUID != 0 ]]; then
		echo "kcat is missing: install it with your package manager (apt install kcat)" >&2
		return 1
	fi
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends kcat
}

(($#)) || set -- kcat python quix js kafka checkstyle
for part; do
	case $part in
	kcat) install_kcat ;;
	python | quix) pinned "$part" "$here/$part/requirements.txt" ;;
	js) pinned js "$here/js/package-lock.json" ;;
	kafka | checkstyle) pinned "$part" "$here/java/pom.xml" ;;
	*)
		echo "unknown part $part: choose from kcat python quix js kafka checkstyle" >&2
		exit 2
		;;
	esac
done
