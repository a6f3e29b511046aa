// For writing what a kernel does on a driver double. A body sees only what a GPU would: the launch's shape, its
// parameters, and memory through device addresses.
#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "support/driver_double.hpp"

namespace kernel_body {

using Launch = CudaDoubleLaunch;
using Word = std::uint32_t;

template <class T>
T value(const Launch* launch, std::size_t index) {
  T given;
  std::memcpy(&given, launch->params[index], sizeof given);
  return given;
}

/// Null, with the context faulted, if the device could not reach that many elements.
template <class T>
T* elements(const Launch* launch, std::size_t index, std::size_t count) {
  const auto access = std::is_const_v<T> ? CudaDoubleAccess::read : CudaDoubleAccess::write;
  return static_cast<T*>(launch->translate(launch, value<std::uint64_t>(launch, index), count * sizeof(T), access));
}

/// The threads along an axis that pass a test of their index against `limit`.
inline Word threads(const Launch* launch, int axis, Word limit = UINT32_MAX) {
  return std::min(launch->grid[axis] * launch->block[axis], limit);
}

/// Does nothing on a real driver.
inline void define(const char* entry, CudaDoubleKernel body) {
  if (auto* const define_kernel = DRIVER_DOUBLE(define_kernel)) define_kernel(entry, body, nullptr);
}

}  // namespace kernel_body
