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

above=api
for layer in cluster formats transfer core backend base; do
  refuse "src/$layer includes only what stands below it" "(\"($above)/|<memferry/)" "src/$layer"
  above+="|$layer"
done
refuse "only the library and its unit tests include its private headers" "\"($above)/" \
  include tools bindings examples bench tests ':!tests/unit' ':!tests/fuzz'
refuse "the library includes only the C API" '<memferry/.*\.hpp>' src include/memferry/c
refuse "a driver's header belongs in its back end, or in interop" '<(CL/|cuda|mpi\.h|shmem\.h|nvshmem)' \
  src include ':!src/backend/opencl' ':!src/backend/cuda' ':!include/memferry/interop'
refuse "the layers above the back ends do not know them by name" '"backend/(cuda|opencl|host)/' \
  src/core src/transfer src/formats src/cluster src/api
exit "$status"
