#!/usr/bin/env bash
# cuts.sh COUNT makes that many power cuts under franz-go, and prints the report as JSON. It needs root.
set -euo pipefail
report=$(mktemp)
trap 'rm -f "$report"' EXIT
CI=true go test -C "$(dirname "$0")" -count 1 -timeout 0 -run '^TestPowerCuts$' -cuts "${1:?how many cuts?}" -cuts-json "$report" >&2
cat "$report"
