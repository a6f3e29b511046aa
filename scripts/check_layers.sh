#!/usr/bin/env bash
# Fails if an include points up the layers of docs/architecture.md.
set -euo pipefail
cd "$(dirname "$0")/.."
status=0

# refuse RULE PATTERN PATH...
refuse() {
  if git grep -nE "^ *# *include +$2" -- "${@:3}"; then
    echo "^ $1" >&2
    status=1
  fi
}

# From the top down. Folders that share a line stand side by side, and do not include each other.
layers=(api diagnostics "formats cluster" transfer kernel tensor buffer device memory sync backend base)
above=
for level in "${layers[@]}"; do
  for layer in $level; do
    others=$above
    for beside in $level; do [[ $beside == "$layer" ]] || others+="|$beside"; done
    [[ $layer == api ]] || refuse "src/$layer includes only what stands below it" "(\"(${others#|})/|<memferry/)" "src/$layer"
  done
  above+="|${level// /|}"
done
above=${above#|}
refuse "src/base/os starts no work on the CPU" '"base/cpu/' src/base/os
refuse "src/transfer/plan is pure, and touches no device" '"(sync|memory|buffer|device/[^r]|transfer/[^p])' src/transfer/plan
refuse "src/transfer/scheduler knows no files" '"transfer/file/' src/transfer/scheduler
refuse "only the library and its unit tests include its private headers" "\"($above)/" \
  include tools bindings examples bench tests ':!tests/unit' ':!tests/fuzz' ':!tests/abi/d*' \
  ':!bindings/python/native/producers.hpp'
refuse "the library includes only the C API" '<memferry/.*\.hpp>' src include/memferry/c
refuse "a driver's header belongs in interop alone" '<(CL/|cuda|hip/|mpi\.h|shmem\.h|nvshmem)' \
  src include ':!include/memferry/interop'
refuse "the layers above the back ends do not know them by name" '"backend/(cuda|gpu|hip|opencl|host|sim)/' \
  src ':!src/backend' ':!src/api/sim.cpp'
# The C API has a name for each back end, and turns it into ours.
if git grep -nE '\b(Api|KernelForm|PinDomain)::' -- src ':!src/backend' ':!src/api'; then
  echo "^ what differs between back ends is data, in their table or in a device's description" >&2
  status=1
fi
exit "$status"
