#!/usr/bin/env bash
# The check of the ABI record fails on each kind of change to a copy of the headers, and passes on additions.
set -euo pipefail
library=$1
root=$(cd "$(dirname "$0")/../.." && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

# expect STATUS HEADER SED-SCRIPT
expect() {
  cp -r "$root/include" "$copy"
  sed -i "$3" "$copy/include/memferry/c/$2"
  if cmp -s {"$root","$copy"}"/include/memferry/c/$2"; then echo "$3 changes nothing" && exit 1; fi
  local status=0
  "$root/scripts/abi_record.py" check "$library" --include "$copy/include" >"$copy/said" 2>&1 || status=$?
  if ((status != $1)); then echo "$3 gave status $status" && cat "$copy/said" && exit 1; fi
}

expect 1 copy.h 's/MFY_ROUTE_PACKED = 4/MFY_ROUTE_PACKED = 5/'
expect 1 copy.h '/MFY_API const char\* mfy_route_name/d'
expect 1 copy.h 's/const void\* element, uint64_t/const void* element, uint32_t/'
expect 1 limits.h 's/  uint64_t pinned_bytes; /  uint64_t sooner, pinned_bytes; /'
expect 1 buffer.h 's/^} mfy_buffer;/  uint64_t more;\n&/'
expect 0 limits.h 's/^} mfy_limits;/  uint64_t more;\n&\nenum { MFY_MORE = 1 };/'
