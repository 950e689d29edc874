#!/usr/bin/env bash
# Installs nodedrift as its users do, outside the checkout, and has each result judge a recorded cluster.
#
# usage: hack/check-install.sh archive|library|go-install...
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
module=github.com/nodedrift/nodedrift
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cp "$root"/examples/clusters/kwok/{just-applied,steady}.json "$work"
cd "$work"

# expect CODE TEXT COMMAND... wants that exit code, and the text in the output.
expect() {
  local want=$1 text=$2 code=0 output
  shift 2
  output=$("$@" 2>&1) || code=$?
  if [ "$code" != "$want" ] || [[ $output != *"$text"* ]]; then
    printf 'FAIL: %s\nwant exit %s and "%s"; got exit %s and:\n%s\n' "$*" "$want" "$text" "$code" "$output" >&2
    exit 1
  fi
}

main_job() {
  expect 0 "11 of 14 nodes drifted" "$1" status --from just-applied.json
  expect 1 Denied "$1" gate --from just-applied.json
  expect 0 Allowed "$1" gate --from steady.json
}

check_archive() {
  VERSION=v0.0.0-check "$root/hack/dist.sh" "$(go env GOOS)/$(go env GOARCH)" >/dev/null
  (cd "$root/dist" && sha256sum --check --quiet SHA256SUMS)
  tar -xzf "$root"/dist/*.tar.gz
  expect 0 v0.0.0-check ./nodedrift --version
  main_job ./nodedrift
}

check_library() {
  mkdir importer
  cp "$root/examples/library/main.go" importer
  go -C importer mod init example.com/importer 2>/dev/null
  go -C importer mod edit -require $module@v0.0.0 -replace "$module=$root"
  go -C importer mod tidy
  go -C importer build -o importer .
  expect 0 "web: 4 of 4 drifted" importer/importer just-applied.json
}

# git answers for the module's own address from a local clone of HEAD. The module cache is a
# throwaway one, filled from the real one, so that no trial version stays behind.
check_go-install() {
  git clone --quiet --bare "$root" repository.git
  go -C "$root" mod download
  GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/repository.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
    GOPRIVATE=$module GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)" \
    GOMODCACHE=$work/modules GOBIN=$work/gobin CGO_ENABLED=0 \
    go install -trimpath "$module/cmd/nodedrift@$(git -C "$root" rev-parse HEAD)" 2> >(grep -v '^go: downloading' >&2)
  main_job gobin/nodedrift
}

for way in "$@"; do
  "check_$way"
  echo "ok: $way"
done
