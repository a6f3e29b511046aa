#!/usr/bin/env bash
# Runs the linters. clang-tidy needs a configured build/.
# Usage: lint.sh [FILE...], by default on every tracked file
set -euo pipefail
cd "$(dirname "$0")/.."
jobs=$(nproc)
if (($# > 0)); then files=("$@"); else mapfile -t files < <(git ls-files); fi

matching() { printf '%s\n' "${files[@]}" | grep -E "$1" || true; }

echo "== clang-format"
matching '\.(c|h|cpp|hpp|cu|cl)$' | xargs -r clang-format-22 --dry-run --Werror

echo "== shellcheck"
matching '\.sh$|^dev$|^\.ci/run$' | xargs -r shellcheck --external-sources

echo "== ruff and mypy"
if [[ -n $(matching '\.pyi?$') ]]; then
  scripts/python_env.sh
  matching '\.pyi?$' | xargs build/venv/bin/ruff check --quiet
  matching '\.pyi?$' | xargs build/venv/bin/ruff format --quiet --check
  build/venv/bin/mypy --no-error-summary
fi

echo "== layers"
scripts/check_layers.sh

echo "== the docs' samples and links"
scripts/check_docs.py

echo "== each public header alone"
cuda=$(sed -n 's/^MEMFERRY_CUDA_INCLUDE_DIR:PATH=//p' build/CMakeCache.txt)
scripts/hip_headers.sh 7
mpi=$(sed -n 's/^MPI_C_HEADER_DIR:PATH=//p' build/CMakeCache.txt)
nvshmem=$(sed -n 's/^MEMFERRY_NVSHMEM_INCLUDE_DIR:PATH=//p' build/CMakeCache.txt)
matching '^include/.*\.(h|hpp)$' | while read -r header; do
  if [[ $header == */cuda.* && ! -d $cuda ]]; then continue; fi
  if [[ $header == */nvshmem.* && ! -d $nvshmem ]]; then continue; fi
  flags="-fsyntax-only -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror -Iinclude -isystem $cuda"
  flags+=" -D__HIP_PLATFORM_AMD__ -isystem build/hip-7"
  flags+=" -DOMPI_SKIP_MPICXX${mpi:+ -isystem $mpi}${nvshmem:+ -isystem $nvshmem}"
  if [[ $header == *.h ]]; then
    for compiler in gcc clang-22; do echo "$compiler -std=c11 $flags -include $header -xc /dev/null"; done
  fi
  # Clang sees them as C++ under the sanitizers and in clang-tidy.
  echo "g++ -std=c++20 $flags -include $header -xc++ /dev/null"
done | xargs -r -P "$jobs" -L 1 env

echo "== clang-tidy"
matching '\.(c|cpp)$' | xargs -r scripts/tidy.py
