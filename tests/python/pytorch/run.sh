#!/usr/bin/env bash
# Runs this folder's tests on the CPU build of the oldest PyTorch that memferry supports, after `./dev test`.
# PyPI has only the CUDA build, which is five times the size, so this one comes from conda-forge.
set -euo pipefail
cd "$(dirname "$0")/../../.."
build=$PWD/build
prefix=$build/pytorch
if [[ ! -e $prefix/installed ]]; then
  version=$("$build/venv/bin/python" -c 'import sys; print(*sys.version_info[:2], sep=".")')
  micromamba create -q -y -p "$prefix" -c conda-forge "python=$version" pip pytorch-cpu=2.10 'libblas=*=*openblas' >&2
  "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --root-user-action=ignore \
    -c bindings/python/requirements/all.txt hypothesis ml_dtypes pytest safetensors transformers >&2
  touch "$prefix/installed"
fi

unset PYTHONDONTWRITEBYTECODE
export PYTHONPATH=$build/python PYTHONPYCACHEPREFIX=$build/python-cache
# The extension would load the system's C++ library first, which may be too old for PyTorch.
export LD_PRELOAD=$prefix/lib/libstdc++.so.6
MEMFERRY_DEVICE=host "$prefix/bin/python" -m pytest -q tests/python/pytorch "$@"
for device in cuda hip; do
  MEMFERRY_DEVICE=$device LD_LIBRARY_PATH=$build/tests/${device}_double/lib \
    LD_PRELOAD+=:$build/tests/python/libpreloaded_kernel_bodies.so \
    "$prefix/bin/python" -m pytest -q tests/python/pytorch/test_card.py "$@"
done
