#!/usr/bin/env bash
# Builds static archives and their checksums into dist/.
#
# usage: [VERSION=v1.2.3] hack/dist.sh [OS/ARCH...]
set -euo pipefail
cd "$(dirname "$0")/.."
version=${VERSION:-$(git describe --tags --always --dirty)}
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

rm -rf dist
mkdir dist
for platform in "$@"; do
  os=${platform%/*} arch=${platform#*/}
  name=nodedrift_${version}_${os}_${arch}
  echo "building $name"
  hack/static.sh "$version" "$platform" "dist/$name"
  cp README.md "dist/$name/"
  if [ "$os" = windows ]; then
    # git can write a zip file, and unlike zip it is certain to be installed.
    git archive --format zip --output "dist/$name.zip" --add-file "dist/$name/nodedrift.exe" --add-file README.md "$(git hash-object -t tree /dev/null)"
  else
    tar -czf "dist/$name.tar.gz" -C "dist/$name" nodedrift README.md
  fi
  rm -r "dist/$name"
done
cd dist
if command -v sha256sum >/dev/null; then sha256sum nodedrift_*; else shasum -a 256 nodedrift_*; fi | tee SHA256SUMS
