#!/usr/bin/env bash
# Runs every fuzz target in turn. Go saves what it finds under testdata/fuzz, where it becomes a test.
#
# usage: hack/fuzz.sh DURATION
set -euo pipefail
cd "$(dirname "$0")/.."
git grep -Eo '^func Fuzz\w+' -- '*_test.go' | while IFS=: read -r file declaration; do
  echo "== $(dirname "$file") ${declaration#func }"
  go test -run '^$' -fuzz "^${declaration#func }\$" -fuzztime "$1" -fuzzminimizetime 2s "./$(dirname "$file")" </dev/null | tail -n 12
done
