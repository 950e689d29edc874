#!/usr/bin/env bash
# Builds the container image as an OCI layout, without a daemon or a base image. Its one layer holds /nodedrift.
#
# usage: [VERSION=v1.2.3] hack/image.sh FOLDER [linux/ARCH...]
set -euo pipefail
layout=${1:?usage: hack/image.sh FOLDER [linux/ARCH...]}
shift
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64
for platform in "$@"; do
  [[ $platform == linux/* ]] || { echo "image.sh: $platform is no platform for the image; want linux/ARCH" >&2; exit 2; }
done
mkdir -p "$layout/blobs/sha256"
layout=$(cd "$layout" && pwd)
cd "$(dirname "$0")/.."
version=${VERSION:-$(git describe --tags --always --dirty)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

digest() { if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1" | cut -d' ' -f1; }

# store TYPE stores standard input as a blob, and prints the fields of its descriptor.
store() {
  local blob sum
  blob=$(mktemp "$work/blob.XXXXXX")
  cat >"$blob"
  sum=$(digest "$blob")
  install -m 644 "$blob" "$layout/blobs/sha256/$sum"
  printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%d' "$1" "$sum" $(($(wc -c <"$blob")))
}

index() { echo '{"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json","manifests":['"$1"']}'; }

images=
for platform in "$@"; do
  echo "building the image for $platform"
  hack/static.sh "$version" "$platform" "$work"
  # Unlike tar's own options, git's give root the file on every system.
  git -c tar.umask=022 archive --format tar --output "$work/layer.tar" --add-file "$work/nodedrift" "$(git hash-object -t tree /dev/null)"
  runs_on='"os":"linux","architecture":"'${platform#*/}'"'
  layer=$(gzip -n <"$work/layer.tar" | store layer.v1.tar+gzip)
  config=$(store config.v1+json <<EOF
{$runs_on,
 "config":{"User":"65532:65532","Entrypoint":["/nodedrift"],"Labels":{"org.opencontainers.image.version":"$version"}},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(digest "$work/layer.tar")"]}}
EOF
  )
  manifest=$(store manifest.v1+json <<EOF
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json","config":{$config},"layers":[{$layer}]}
EOF
  )
  images+="${images:+,}{$manifest,\"platform\":{$runs_on}}"
done
index "{$(index "$images" | store index.v1+json)}" >"$layout/index.json"
echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
echo "push it with: crane push $layout REGISTRY/nodedrift:$version"
