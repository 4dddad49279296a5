#!/bin/sh
# Builds the environment inside a Debian image, as `make` does outside one.
#   install.sh cpu|cuda
set -eu
cd "$(dirname "$0")/.."

case ${1:-} in
    cpu) target=all ;;
    cuda) target=cuda ;;
    *) echo "DEVICE must be cpu or cuda" >&2; exit 2 ;;
esac

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    ca-certificates make python3-venv

# The downloads go to a folder that is dropped, so that the image holds each package once.
XDG_CACHE_HOME=$PWD/.downloads make "$target"
rm -rf .downloads .bootstrap /var/lib/apt/lists/*

# An image is read-only, so Python could never cache these itself. Some packages ship files that
# are not meant to compile.
.venv/bin/python -m compileall -qq -j 0 .venv/lib polyhpc || true
.venv/bin/polyhpc --version
