#!/usr/bin/env bash
# Checks, tests and measures one device within 8 minutes, and leaves one report.
# Usage: run [DEVICE] [REPORT], by default cuda and ./memferry-report.txt
set -uo pipefail
kit=$(cd "$(dirname "$0")" && pwd)
export MEMFERRY_DEVICE=${1:-cuda}
report=${2:-memferry-report.txt}

export LD_LIBRARY_PATH=$kit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
while read -r name; do
  if [[ -e $kit/spare/$name ]]; then cp "$kit/spare/$name" "$kit/lib"; fi
done < <(ldd "$kit"/bin/* 2>&1 | grep 'not found' | grep -o 'lib[^ /]*\.so\.[0-9]*' | sort -u)

failed=()
# step SECONDS TITLE COMMAND...
step() {
  printf '\n===== %s =====\n' "$2"
  timeout --kill-after=3 "$1" "${@:3}"
  local status=$?
  if ((status == 124 || status == 137)); then echo "Stopped after $1 seconds."; fi
  # 77: the program found no GPU to run on.
  ((status == 0 || status == 77)) || failed+=("$2")
}

all_steps() {
  date -u
  uname -srm
  grep -m1 'model name' /proc/cpuinfo
  echo "$(nproc) CPUs; transparent huge pages: $(cat /sys/kernel/mm/transparent_hugepage/enabled)"
  if command -v nvidia-smi >/dev/null; then
    timeout 5 nvidia-smi --format=csv --query-gpu=name,driver_version,pcie.link.gen.max,pcie.link.width.max
  fi
  step 15 info "$kit/bin/memferry" info
  step 50 check "$kit/bin/memferry" check
  step 150 conformance "$kit/bin/conformance_tests" --gtest_brief=1
  step 15 files "$kit/bin/file_tests" --gtest_brief=1 --gtest_filter='Ranges*:Loading*:Saving*'
  if [[ $MEMFERRY_DEVICE == cuda* && -e $kit/bin/example_cuda_runtime ]]; then
    step 10 "beside the CUDA runtime" "$kit/bin/example_cuda_runtime"
  fi
  step 100 bench "$kit/bin/memferry" bench --no-cold
  step 40 tune "$kit/bin/memferry" bench --tune --samples 3
  step 85 benchmarks "$kit/bin/memferry_benchmarks" pinned batch strided import pool

  printf '\n===== summary =====\n'
  ((${#failed[@]} > 0)) || { echo "Every step passed." && return 0; }
  printf 'FAILED: %s\n' "${failed[@]}"
  return 1
}

all_steps 2>&1 | tee "$report"
status=${PIPESTATUS[0]}
echo "The report is in $report." >&2
exit "$status"
