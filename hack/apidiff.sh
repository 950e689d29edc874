#!/usr/bin/env bash
# Compares the exported Go API with that of a commit, and fails on an incompatible change.
#
# usage: hack/apidiff.sh COMMIT
set -euo pipefail
cd "$(dirname "$0")/.."
base=${1:?name the commit to compare with, as in: make apidiff BASE=v1.0.0}
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

GOBIN=$work go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
mkdir "$work/base"
git archive "$base" | tar -xf - -C "$work/base"
(cd "$work/base" && "$work/apidiff" -m -w "$work/base.api" "$module")
"$work/apidiff" -m -w "$work/head.api" "$module"
"$work/apidiff" -m "$work/base.api" "$work/head.api" 2> >(grep -v '^Ignoring internal package' >&2) | tee "$work/changes"
if grep -q '^Incompatible changes' "$work/changes"; then exit 1; fi
echo "compatible with $base"
