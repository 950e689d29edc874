#!/usr/bin/env bash
# Tests packages against the newest Karpenter, in a copy of the checkout.
#
# usage: [KARPENTER=v1.15.2] [TOOLCHAIN=go1.27.3] hack/newest-karpenter.sh PACKAGE...
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git ls-files -z | tar --null -T - -cf - | tar -xf - -C "$work"
cd "$work"

# Karpenter 1.15 needs a newer Go than this module does.
export GOTOOLCHAIN=${TOOLCHAIN:-go1.27.3}
go get "sigs.k8s.io/karpenter@${KARPENTER:-latest}"
go list -m sigs.k8s.io/karpenter
go test -mod=mod "$@"
