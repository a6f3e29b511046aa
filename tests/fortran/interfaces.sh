#!/usr/bin/env bash
# The module agrees with the C headers, and the check notices each kind of difference.
# Usage: interfaces.sh SOURCE_DIR DESCRIPTORS_DIR
set -euo pipefail
"$1/scripts/check_fortran.py" "$2"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for change in 's/integer(c_int64_t), value :: timeout_ns/integer(c_int), value :: timeout_ns/' \
  's/type(c_buffer), value :: source$/type(c_buffer) :: source/' 's/:: backend, kind$/:: kind, backend/' \
  's/mfy_error_busy = 6/mfy_error_busy = 7/'; do
  cp "$1"/bindings/fortran/{*.f90,binding.h} "$work"
  sed -i "$change" "$work"/*.f90
  if "$1/scripts/check_fortran.py" "$2" --module "$work" 2>"$work/log"; then exit 1; fi
  grep -q 'static.assert' "$work/log"
done
