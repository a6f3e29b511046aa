# shellcheck shell=bash
# The system packages that each job needs, by their Debian and Ubuntu names, and a function that installs them.

# shellcheck disable=SC2034  # the scripts that source this pick their lists
build_packages=(g++ cmake ninja-build libcli11-dev nlohmann-json3-dev python3-venv)
opencl_packages=(ocl-icd-libopencl1 pocl-opencl-icd)
test_packages=("${build_packages[@]}" "${opencl_packages[@]}" mesa-opencl-icd oclgrind ocl-icd-opencl-dev opencl-c-headers
  libgtest-dev gfortran libopenmpi-dev openmpi-bin libclblast-dev pkg-config util-linux iproute2 python3-dev unzip)
aarch64_packages=("${build_packages[@]}" g++-aarch64-linux-gnu qemu-user googletest)
peer_packages=(libvulkan-dev libboost-dev clang-19 clang-tools-19 libomp-19-dev)
lint_packages=(clang-22 clang-format-22 clang-tidy-22 shellcheck git)
sanitizer_packages=(clang-22 libclang-rt-22-dev)

# On systems without dpkg, a package is recognised by a program or a file of its own, if it has a telling one.
declare -A package_signs=(
  [g++]=c++ [cmake]=cmake [ninja-build]=ninja [pkg-config]=pkg-config [oclgrind]=oclgrind [util-linux]=setpriv
  [gfortran]=gfortran [libopenmpi-dev]=mpicc [openmpi-bin]=oshrun [iproute2]=ip [unzip]=unzip
  [opencl-c-headers]=/usr/include/CL/cl.h [libcli11-dev]=/usr/include/CLI/CLI.hpp
  [nlohmann-json3-dev]=/usr/include/nlohmann/json.hpp [libgtest-dev]=/usr/include/gtest/gtest.h
  [libclblast-dev]=/usr/include/clblast.h [pocl-opencl-icd]=/etc/OpenCL/vendors/pocl.icd
  [mesa-opencl-icd]=/etc/OpenCL/vendors/rusticl.icd)

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

is_installed() {
  if has_apt; then
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
  else
    local sign=${package_signs[$1]:-}
    [[ -z $sign || -e $sign ]] || command -v "$sign" >/dev/null
  fi
}

# Installs those of its arguments that are missing, or names them and exits if it cannot.
need_packages() {
  local missing=() package as_root=()
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  if ! has_apt || ! command -v "${as_root[0]:-apt-get}" >/dev/null; then
    echo "Install these packages (by their Debian names), then try again: ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}
