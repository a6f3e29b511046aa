#!/usr/bin/env bash
# Installs a build, then builds and runs programs outside the tree in each way that a user might.
# Usage: check.sh SOURCE_DIR BUILD_DIR
set -euo pipefail
source=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake --install "$2" --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix" # an installation can be moved
cd "$work"

library=$(find prefix -name 'libmemferry.so.*.*.*')
readelf -d "$library" >dynamic
grep -q 'SONAME.*libmemferry\.so\.0' dynamic
if grep NEEDED dynamic | grep -vE 'lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so|ld-linux'; then exit 1; fi
# The library exports the functions that its headers declare, and nothing else.
diff <(nm -D --defined-only "$library" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort) \
  <(grep -rhoP '^MFY_API [^(]*\K\bmfy_\w+(?=\()' prefix/include | sort)
prefix/bin/memferry load --verify >/dev/null

# The C++ program is the README's example, as it stands there.
cp -r "$source/tests/install/consumer" .
awk '/^```/ && inside { exit } inside { print } /^```cpp/ { inside = 1 }' "$source/README.md" >consumer/quickstart.cpp
diff consumer/quickstart.cpp "$source/examples/quickstart.cpp"

build_and_run() {
  cmake -S consumer -B "$1" -G Ninja "${@:2}" >/dev/null
  cmake --build "$1" >"$1.log" || { cat "$1.log" && exit 1; }
  "$1/from_c"
  "$1/from_cpp"
}
build_and_run package -DCMAKE_PREFIX_PATH="$work/prefix"
build_and_run subdirectory -DMEMFERRY_SOURCE="$source" -DMEMFERRY_OPENCL=OFF -DMEMFERRY_CUDA=OFF
MEMFERRY_DEVICE=cuda subdirectory/from_c 2>absent || true
grep -q 'this build leaves CUDA out' absent

read -ra flags < <(PKG_CONFIG_PATH="$work/$(dirname "$library")/pkgconfig" pkg-config --cflags --libs memferry)
"${CC:-cc}" -std=c11 consumer/round_trip.c "${flags[@]}" -o with_pkg_config
LD_LIBRARY_PATH=$(dirname "$library") ./with_pkg_config
