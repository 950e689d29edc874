#!/usr/bin/env bash
# Builds the static binary of the archives and the image into a folder.
#
# usage: hack/static.sh VERSION OS/ARCH FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."
# With a folder as its output, go adds .exe where that is needed.
CGO_ENABLED=0 GOOS=${2%/*} GOARCH=${2#*/} go build -trimpath -o "$3/" \
  -ldflags "-s -w -X github.com/nodedrift/nodedrift/internal/cli.version=$1" ./cmd/nodedrift
