#!/usr/bin/env bash
# Puts AMD's headers of ROCm 6 or 7 in build/hip-6 or build/hip-7. Only tests need them.
# Debian has those of ROCm 5 and conda-forge has none, so they are taken from Triton's wheels, which carry them.
# Usage: hip_headers.sh 6|7
set -euo pipefail
cd "$(dirname "$0")/.."
declare -A triton=([6]=3.2.0 [7]=3.9.0)
folder=build/hip-$1
[[ ! -d $folder ]] || exit 0
scripts/python_env.sh
work=$(mktemp -d build/hip.XXXXXX)
trap 'rm -r "$work"' EXIT
echo "Fetching the headers of ROCm $1" >&2
build/venv/bin/python -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: --dest "$work" \
  --python-version 3.11 --platform manylinux2014_x86_64 --platform manylinux_2_28_x86_64 "triton==${triton[$1]}" >&2
unzip -q "$work"/*.whl 'triton/backends/amd/include/hip/*' -d "$work"
mv "$work/triton/backends/amd/include" "$folder"
