#!/usr/bin/env bash
# Where there is no CUDA toolkit, puts NVIDIA's wheels of nvcc and CUDA's headers in build/nvcc, where CMake finds them.
set -euo pipefail
cd "$(dirname "$0")/.."
for nvcc in nvcc {/usr/local/cuda,/opt/cuda,build/nvcc/nvidia/cu13}/bin/nvcc; do
  if "$nvcc" --version &>/dev/null; then exit 0; fi
done
echo "Installing nvcc into build/nvcc" >&2
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
"${PYTHON:-python3}" -m venv "$work"
"$work/bin/pip" install --quiet --disable-pip-version-check --target build/nvcc 'nvidia-cuda-nvcc==13.*' 'nvidia-cuda-cccl==13.*' >&2
# nvcc and CMake look for the libraries where a toolkit has them.
ln -sfn lib build/nvcc/nvidia/cu13/lib64
ln -sf libcudart.so.13 build/nvcc/nvidia/cu13/lib/libcudart.so
