// Reaches the controls of a driver double from a program that is not linked to one.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

#include "cuda_double/control.hpp"

/// A function of the HIP double if that is the default device, and else of the CUDA double. Null on a real driver.
inline void* find_in_double(const char* name, int flags) {
  const char* const device = std::getenv("MEMFERRY_DEVICE");
  const bool is_hip = device && std::string_view(device).starts_with("hip");
  void* const driver = dlopen(is_hip ? "libamdhip64.so.7" : "libcuda.so.1", RTLD_LAZY | flags);
  return driver ? dlsym(driver, name) : nullptr;
}

#define DRIVER_DOUBLE(name) reinterpret_cast<decltype(&cuda_double_##name)>(find_in_double("cuda_double_" #name, 0))
/// Null too if nothing has opened it.
#define OPEN_DRIVER_DOUBLE(name) \
  reinterpret_cast<decltype(&cuda_double_##name)>(find_in_double("cuda_double_" #name, RTLD_NOLOAD))
