#!/usr/bin/env bash
# Checks, tests and measures one device within 8 minutes, and leaves one report.
# Usage: run [DEVICE] [REPORT], by default cuda and ./memferry-report.txt
set -uo pipefail
kit=$(cd "$(dirname "$0")" && pwd)
export MEMFERRY_DEVICE=${1:-cuda}
report=${2:-memferry-report.txt}

# Leaves time to stop the last step.
deadline=470

# The kit's own folder may be read-only.
spares=$(mktemp -d) || exit
trap 'rm -r "$spares"' EXIT
export LD_LIBRARY_PATH=$kit/lib:$spares${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
while read -r name; do
  if [[ -e $kit/spare/$name ]]; then ln -s "$kit/spare/$name" "$spares"; fi
done < <(ldd "$kit"/bin/* 2>&1 | grep 'not found' | grep -o 'lib[^ /]*\.so\.[0-9]*' | sort -u)

failed=()
# step SECONDS TITLE COMMAND...
step() {
  printf '\n===== %s =====\n' "$2"
  local start=$SECONDS limit=$(($1 < deadline - SECONDS ? $1 : deadline - SECONDS)) status=124
  if ((limit > 0)); then
    timeout --kill-after=3 "$limit" "${@:3}"
    status=$?
  fi
  if ((status == 124 || status == 137)); then
    failed+=("$2, which was stopped after $((SECONDS - start)) seconds")
  elif ((status != 0)); then
    failed+=("$2, with exit status $status")
  fi
  echo "($2 took $((SECONDS - start)) seconds)"
}

# tests SECONDS TITLE PROGRAM FILTER
tests() {
  local preload=()
  if [[ $MEMFERRY_DEVICE == cuda* ]]; then preload=("LD_PRELOAD=libkeep_context.so${LD_PRELOAD:+:$LD_PRELOAD}"); fi
  # Each test is named as it starts, so that the report shows where a crash or a hang was.
  step "$1" "$2" env "${preload[@]}" "$kit/bin/$3" --gtest_filter="$4"
}

pytorch() {
  local python=(env PYTHONPATH="$kit/python" PYTHONDONTWRITEBYTECODE=1 "${PYTHON:-python3}") extension
  if ! "${python[@]}" -c 'import pytest, safetensors, memferry.torch'; then
    extension=$(echo "$kit"/python/memferry/_native.*.so)
    echo "PyTorch's steps are left out. They need torch, safetensors and pytest, in the Python of ${extension##*/}."
    return
  fi
  step 90 "PyTorch's streams" "${python[@]}" -m pytest -v -p no:cacheprovider "$kit/python/test_card.py"
  step 90 "beside PyTorch" "${python[@]}" "$kit/python/pytorch.py" --device cuda:0 --rounds 3 --only to prefetch offload
}

all_steps() {
  date -u
  uname -srm
  grep -m1 'model name' /proc/cpuinfo
  echo "$(nproc) CPUs; transparent huge pages: $(cat /sys/kernel/mm/transparent_hugepage/enabled)"
  if command -v nvidia-smi >/dev/null; then
    timeout 5 nvidia-smi --format=csv --query-gpu=name,driver_version,pcie.link.gen.max,pcie.link.width.max
  fi
  step 30 info "$kit/bin/memferry" info
  step 60 check "$kit/bin/memferry" check
  tests 120 conformance conformance_tests '-*Huge*'
  tests 30 files file_tests 'Ranges*:Loading*:Saving*'
  if [[ $MEMFERRY_DEVICE == cuda* && -e $kit/bin/example_cuda_runtime ]]; then
    step 20 "beside the CUDA runtime" "$kit/bin/example_cuda_runtime"
  fi
  if [[ $MEMFERRY_DEVICE == cuda* ]]; then pytorch; fi
  step 120 bench "$kit/bin/memferry" bench --no-cold
  step 120 benchmarks "$kit/bin/memferry_benchmarks" batch strided import pinned pool
  tests 90 "huge sizes" conformance_tests '*Huge*'
  step 90 tune "$kit/bin/memferry" bench --tune --samples 3

  printf '\n===== summary =====\n'
  ((${#failed[@]} > 0)) || { echo "Every step passed." && return 0; }
  printf 'FAILED: %s\n' "${failed[@]}"
  return 1
}

all_steps 2>&1 | tee "$report"
status=${PIPESTATUS[0]}
echo "The report is in $report." >&2
exit "$status"
