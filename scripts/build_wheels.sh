#!/usr/bin/env bash
# Builds dist/ with two manylinux_2_28 wheels: one for Python 3.11, and one on the stable ABI of 3.12 and later.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v micromamba >/dev/null || { echo "The wheels' compiler comes from conda-forge. Install micromamba." >&2 && exit 1; }
machine=$(uname -m)
platform=linux-${machine/x86_64/64}
tools=$PWD/build/wheel-tools

# conda PREFIX PACKAGE...
conda() { [[ -d $1/bin ]] || micromamba create -q -y -p "$1" -c conda-forge "${@:2}" >&2; }
conda "$tools/compiler" "gxx_impl_$platform=13" "sysroot_$platform=2.28" cli11
export CC=$tools/compiler/bin/$machine-conda-linux-gnu-gcc CXX=$tools/compiler/bin/$machine-conda-linux-gnu-g++
# The C++ library of a system that old lacks C++20's functions. No C++ object crosses from one of our files to another.
export LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL"
export CMAKE_ARGS="-DCLI11_DIR=$tools/compiler/share/cmake/CLI11 -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON"

rm -rf dist "$tools/unrepaired"
for version in 3.11 3.12; do
  conda "$tools/$version" "python=$version" pip patchelf
  "$tools/$version/bin/python" -m pip wheel --quiet --disable-pip-version-check --no-deps \
    --config-settings wheel.py-api=cp312 --wheel-dir "$tools/unrepaired" . >&2
done
python=$tools/3.12/bin/python
"$python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore auditwheel >&2
PATH=$tools/3.12/bin:$PATH "$python" -m auditwheel repair --plat "manylinux_2_28_$machine" --only-plat --wheel-dir dist \
  "$tools"/unrepaired/*.whl >&2
ls dist/*.whl
