#!/usr/bin/env bash
# Packs the GPU kit from build/, and shows that its programs run from another folder, on the library that it holds.
# It needs the PyTorch that tests/python/pytorch/run.sh has installed.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
scripts/pack_gpu_kit.sh "$PWD/build"
tar -C "$work" -xf build/memferry-gpu-kit.tar.gz
kit=$work/memferry-gpu-kit
export LD_LIBRARY_PATH=$kit/lib MEMFERRY_DEVICE=sim
for program in "$kit"/bin/*; do grep -qF "$kit/lib/libmemferry.so.0" <(ldd "$program"); done
"$kit/bin/memferry" check >/dev/null
PYTHONPATH=$kit/python LD_PRELOAD=$PWD/build/pytorch/lib/libstdc++.so.6 PYTHONPYCACHEPREFIX=$PWD/build/python-cache \
  build/pytorch/bin/python -m pytest -q -p no:cacheprovider "$kit/python/test_card.py" -k 'up_and_down or blocks'
