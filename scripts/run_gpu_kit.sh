#!/usr/bin/env bash
# Checks, tests and measures one device within 10 minutes, and leaves one report.
# Usage: run [DEVICE] [REPORT], by default cuda and ./memferry-report.txt. DEVICE may be hip or opencl.
# $PYTHON names the Python that has PyTorch. $STEPS is a regular expression that picks steps by their titles.
set -uo pipefail
kit=$(cd "$(dirname "$0")" && pwd)
export MEMFERRY_DEVICE=${1:-cuda}
report=${2:-memferry-report.txt}

# Leaves time to stop the last step.
deadline=580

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
  [[ $2 =~ ${STEPS:-.} ]] || return 0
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

python=(env PYTHONPATH="$spares/python:$kit/tests/python/pytorch" PYTHONDONTWRITEBYTECODE=1 "${PYTHON:-python3}")

# Unpacks the wheel that suits that Python, which need not have pip.
unpack_wheel() {
  local tag
  tag=$("${python[@]}" -c 'import sys; print("cp311" if sys.version_info < (3, 12) else "abi3")') &&
    "${python[@]}" -m zipfile -e "$kit"/wheels/*-"$tag"-*.whl "$spares/python"
}

left_out=()
# with_python "MODULE..." SECONDS TITLE ARGUMENT...
with_python() {
  local missing
  missing=$("${python[@]}" -c 'import importlib.util as u, sys; print(*(m for m in sys.argv[1].split() if not u.find_spec(m)))' "$1") ||
    missing="Python 3.11 or later"
  if [[ -n $missing ]]; then left_out+=("$3, which needs $missing"); else step "$2" "$3" "${python[@]}" "${@:4}"; fi
}

python_tests() {
  local pytest=(-m pytest -q -p no:cacheprovider) folder=$kit/tests/python
  with_python "numpy pytest hypothesis torch safetensors" 90 "PyTorch's tests" "${pytest[@]}" \
    "$folder"/pytorch/test_{card,interop}.py
  with_python "numpy pytest hypothesis ml_dtypes safetensors" 60 "Python's tests" "${pytest[@]}" "$folder/every_device"
}

python_benchmarks() {
  local bench=$kit/bench model=$spares/model.safetensors peers="numpy torch safetensors"
  # PyTorch calls AMD's cards cuda too.
  local card=${MEMFERRY_DEVICE/hip/cuda}
  with_python "numpy safetensors" 20 "a model to load" "$bench/model.py" "$model"
  with_python "$peers" 60 "beside other loaders" "$bench/loaders.py" "$model" --device "$card" --rounds 3 --only cached
  with_python "$peers" 120 "beside PyTorch" "$bench/pytorch.py" "$model" --device "$card" --rounds 3
  with_python "$peers" 30 "a state dict" "$bench/many.py" --only state_dict
  with_python "$peers" 40 "the stall of a save" "$bench/savers.py" "$model" --device "$card" --rounds 3 --only stall
}

all_steps() {
  date -u
  uname -srm
  grep -m1 'model name' /proc/cpuinfo
  echo "$(nproc) CPUs; transparent huge pages: $(cat /sys/kernel/mm/transparent_hugepage/enabled)"
  if command -v nvidia-smi >/dev/null; then
    timeout 5 nvidia-smi --format=csv --query-gpu=name,driver_version,pcie.link.gen.max,pcie.link.width.max
  fi
  if command -v rocm-smi >/dev/null; then timeout 5 rocm-smi --showproductname --showdriverversion; fi
  unpack_wheel
  step 30 info "$kit/bin/memferry" info
  step 60 check "$kit/bin/memferry" check
  tests 120 conformance conformance_tests '-*Huge*'
  tests 30 files file_tests 'Ranges*:Loading*:Saving*'
  if [[ $MEMFERRY_DEVICE == cuda* && -e $kit/bin/example_cuda_runtime ]]; then
    step 20 "beside the CUDA runtime" "$kit/bin/example_cuda_runtime"
  fi
  python_tests
  step 120 bench "$kit/bin/memferry" bench --no-cold
  step 120 benchmarks "$kit/bin/memferry_benchmarks" batch strided import pinned pool
  if [[ $MEMFERRY_DEVICE =~ ^(cuda|hip) ]]; then python_benchmarks; fi
  tests 90 "huge sizes" conformance_tests '*Huge*'
  step 90 tune "$kit/bin/memferry" bench --tune --samples 3

  printf '\n===== summary =====\n'
  if ((${#left_out[@]} > 0)); then printf 'LEFT OUT: %s\n' "${left_out[@]}"; fi
  ((${#failed[@]} > 0)) || { echo "Every step that ran passed." && return 0; }
  printf 'FAILED: %s\n' "${failed[@]}"
  return 1
}

all_steps 2>&1 | tee "$report"
status=${PIPESTATUS[0]}
echo "The report is in $report." >&2
exit "$status"
