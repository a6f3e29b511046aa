#!/usr/bin/env bash
# Installs a build, then builds and runs programs outside the tree in each way that a user might.
# Usage: check.sh SOURCE_DIR BUILD_DIR [NVCC]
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
cp -r "$source"/tests/install/{consumer,c_consumer} .
awk '/^```/ && inside { exit } inside { print } /^```cpp/ { inside = 1 }' "$source/README.md" >consumer/quickstart.cpp
diff consumer/quickstart.cpp "$source/examples/quickstart.cpp"

build() {
  cmake -S "$1" -B "$2" -G Ninja "${@:3}" >/dev/null
  cmake --build "$2" >"$2.log" || { cat "$2.log" && exit 1; }
  for program in "$2"/from_*; do "$program"; done
}
build_with_pkg_config() {
  read -ra flags < <(PKG_CONFIG_PATH="$work/$(dirname "$1")/pkgconfig" pkg-config --cflags --libs memferry)
  "${CC:-cc}" -std=c11 consumer/round_trip.c "${flags[@]}" -o with_pkg_config
  LD_LIBRARY_PATH=$(dirname "$1") ./with_pkg_config
}
build consumer package -DCMAKE_PREFIX_PATH="$work/prefix" ${3:+"-DCMAKE_CUDA_COMPILER=$3"}
build_with_pkg_config "$library"

# The static library, as a subdirectory and then installed.
build consumer subdirectory -DMEMFERRY_SOURCE="$source" -DMEMFERRY_OPENCL=OFF -DMEMFERRY_CUDA=OFF \
  -DBUILD_SHARED_LIBS=OFF -DMEMFERRY_INSTALL=ON
MEMFERRY_DEVICE=cuda subdirectory/from_c 2>absent || true
grep -q 'this build leaves CUDA out' absent
cmake --install subdirectory --prefix "$work/static" >/dev/null
build c_consumer in_c -DCMAKE_PREFIX_PATH="$work/static"
if readelf -d in_c/from_c | grep libmemferry; then exit 1; fi
MEMFERRY_TRACE=trace.json in_c/from_c # nothing names the diagnostics, and they are linked all the same
grep -q upload trace.json
build_with_pkg_config "$(find static -name libmemferry.a)"
