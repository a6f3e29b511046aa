#!/usr/bin/env bash
# Packs the GPU kit from build/, and shows that its programs run from another folder, on the library that it holds.
# It needs the PyTorch that tests/python/pytorch/run.sh has installed.
set -Eeuo pipefail
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# A real wheel takes minutes to build, so the package of this build stands in for one.
for tag in cp311 abi3; do (cd build/python && ../venv/bin/python -m zipfile -c "$work/memferry-0-$tag-any.whl" memferry); done
scripts/pack_gpu_kit.sh "$PWD/build" "$work"/*.whl
tar -C "$work" -xf build/memferry-gpu-kit.tar.gz
kit=$work/memferry-gpu-kit
for program in "$kit"/bin/*; do grep -qF "$kit/lib/libmemferry.so.0" <(LD_LIBRARY_PATH=$kit/lib ldd "$program"); done

run() { PYTHON=$PWD/build/pytorch/bin/python PYTHONPYCACHEPREFIX=$PWD/build/python-cache "$kit/run" "$1" "$work/report" >/dev/null; }
trap 'cat "$work/report"' ERR
STEPS='^(check|PyTorch.s tests)$' PYTEST_ADDOPTS='-k "up_and_down or blocks"' LD_PRELOAD=$PWD/build/pytorch/lib/libstdc++.so.6 run sim
grep -qE '^[0-9]+ passed' "$work/report"
STEPS='^(check|conformance)$' LD_LIBRARY_PATH=$PWD/build/tests/hip_double/lib run hip
grep -q PASSED "$work/report"
