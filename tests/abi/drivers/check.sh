#!/usr/bin/env bash
# Compares what memferry declares of the drivers with their own headers, and tries it on ROCm's own libraries.
# Run it after `./dev test`.
set -euo pipefail
cd "$(dirname "$0")/../../.."
build=$PWD/build
compile() { g++ -std=c++20 -fsyntax-only -Wall -Wextra -Werror -Wno-deprecated-declarations -Isrc -isystem "$2" "${@:3}" "tests/abi/drivers/$1.cpp"; }

compile opencl "$(sed -n 's/^MEMFERRY_OPENCL_INCLUDE_DIR:PATH=//p' build/CMakeCache.txt)/CL"
compile cuda "$(sed -n 's/^MEMFERRY_CUDA_INCLUDE_DIR:PATH=//p' build/CMakeCache.txt)"
for major in 6 7; do
  scripts/hip_headers.sh $major
  compile hip "build/hip-$major" -D__HIP_PLATFORM_AMD__
done

rocm=$build/rocm
[[ -e $rocm/lib/libhiprtc.so.6 ]] || micromamba create -q -y -p "$rocm" -c conda-forge hip-runtime-amd=6.3.3 >&2

# Every symbol is found before the devices are counted.
LD_LIBRARY_PATH=$rocm/lib build/bin/memferry info | grep -E '^hip is absent: HIP 6\.3 finds no GPU|^hip:0'

# The real compiler builds our kernels and the suite's, and the double checks each launch against its code objects.
mkdir -p build/real-hiprtc
cp build/tests/hip_double/lib/libamdhip64.so.7 build/real-hiprtc
for architecture in gfx90a:sramecc+:xnack- gfx942; do
  MEMFERRY_DEVICE=hip CUDA_DOUBLE_LEAKS=fail HIP_DOUBLE_VERSION=60300000 HIP_DOUBLE_ARCHITECTURE=$architecture \
    LD_LIBRARY_PATH=$build/real-hiprtc:$rocm/lib build/bin/conformance_tests --gtest_brief=1 \
    --gtest_filter='Kernels.That*:Kernels.*Group*:Kernels.*Axes*:*OwnKernels*'
done
