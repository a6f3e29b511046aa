#!/usr/bin/env bash
# Installs a build, then builds the Fortran module from the installed sources in a project outside the tree.
# Usage: fortran.sh SOURCE_DIR BUILD_DIR [CMAKE OPTIONS]
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake --install "$2" --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix" # an installation can be moved
cp -r "$1/tests/install/fortran_consumer" "$work/consumer"
cp "$1/examples/mapped_array.f90" "$work/consumer"
cmake -S "$work/consumer" -B "$work/build" -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" "${@:3}" >/dev/null
cmake --build "$work/build" >"$work/log" || { cat "$work/log" && exit 1; }
"$work/build/solver"
cmake --install "$work/build" --prefix "$work/fields" >/dev/null
grep -q 'memferry::fortran' "$work/fields/lib/cmake/fields/fields.cmake"
