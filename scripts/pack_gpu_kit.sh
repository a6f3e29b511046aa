#!/usr/bin/env bash
# Packs the command, the library, the wheels, the tests and the benchmarks for a machine that has only a driver.
# Usage: pack_gpu_kit.sh BUILD_DIR WHEEL...
set -euo pipefail
build=$1
kit=$build/memferry-gpu-kit

rm -rf "$kit" "$kit.tar.gz"
mkdir -p "$kit/bin" "$kit/lib" "$kit/spare"
for program in memferry conformance_tests file_tests memferry_benchmarks example_cuda_runtime; do
  if [[ -e $build/bin/$program ]]; then strip -o "$kit/bin/$program" "$build/bin/$program"; fi
done
strip -o "$kit/lib/libmemferry.so.0" "$build/lib/libmemferry.so.0"
if [[ -e $build/tests/libkeep_context.so ]]; then cp "$build/tests/libkeep_context.so" "$kit/lib"; fi
# The script uses one of these only where the machine lacks its own, which may be newer.
ldd "$build/bin/memferry_benchmarks" | awk '$1 !~ /^lib(c|m|dl|rt|pthread|memferry)\.so/ && $3 ~ /^\// { print $3 }' |
  xargs -r cp -L -t "$kit/spare"
root=$(dirname "$0")/..
cp "$root/scripts/run_gpu_kit.sh" "$kit/run"
mkdir "$kit/wheels"
cp "${@:2}" "$kit/wheels"
# Some of the tests run the examples.
(cd "$root" && tar -c --exclude=__pycache__ pyproject.toml examples/python tests/python bench/*.py) | tar -C "$kit" -x

size=$(du -sm "$kit" | cut -f1)
((size < 50)) || { echo "The kit has grown to $size MiB, and must stay under 50." >&2 && exit 1; }
tar -C "$build" -czf "$kit.tar.gz" memferry-gpu-kit
echo "$kit.tar.gz holds $size MiB. On the GPU machine: tar xf memferry-gpu-kit.tar.gz && memferry-gpu-kit/run"
