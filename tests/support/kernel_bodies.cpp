// The CUDA double runs no PTX, so here is what each kernel of the conformance suite and of the examples does. The
// bodies see only what a GPU would: the launch's shape, its parameters, and memory through device addresses.
//
// Linking this in is enough. It looks for the double when the program starts, and does nothing on a real driver.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "cuda_double/control.hpp"

namespace {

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
Word threads(const Launch* launch, int axis, Word limit = UINT32_MAX) {
  return std::min(launch->grid[axis] * launch->block[axis], limit);
}

void add_amount(const Launch* launch, void*) {
  const Word n = threads(launch, 0, value<Word>(launch, 0));
  const auto* in = elements<const Word>(launch, 1, n);
  auto* out = elements<Word>(launch, 2, n);
  for (Word i = 0; in && out && i < n; ++i) out[i] = in[i] + value<Word>(launch, 3);
}

void coordinates(const Launch* launch, void*) {
  struct Box {
    Word width, height, depth;
  };
  const auto box = value<Box>(launch, 0);
  auto* out = elements<Word>(launch, 1, box.width * box.height * box.depth);
  for (Word z = 0; out && z < threads(launch, 2, box.depth); ++z) {
    for (Word y = 0; y < threads(launch, 1, box.height); ++y) {
      for (Word x = 0; x < threads(launch, 0, box.width); ++x) {
        out[(z * box.height + y) * box.width + x] = x + 1000 * y + 1000000 * z;
      }
    }
  }
}

void reverse_groups(const Launch* launch, void*) {
  const Word width = launch->block[0];
  if (launch->shared_bytes < width * sizeof(Word)) return;
  auto* data = elements<Word>(launch, 0, threads(launch, 0));
  for (Word first = 0; data && first < threads(launch, 0); first += width) {
    std::reverse(data + first, data + first + width);
  }
}

void saxpy(const Launch* launch, void*) {
  const Word n = threads(launch, 0, value<Word>(launch, 0));
  const auto* x = elements<const float>(launch, 2, n);
  auto* y = elements<float>(launch, 3, n);
  for (Word i = 0; x && y && i < n; ++i) y[i] += value<float>(launch, 1) * x[i];
}

void square(const Launch* launch, void*) {
  const Word n = threads(launch, 0, value<Word>(launch, 0));
  auto* x = elements<Word>(launch, 1, n);
  for (Word i = 0; x && i < n; ++i) x[i] *= x[i];
}

void partial_dots(const Launch* launch, void*) {
  const auto n = value<Word>(launch, 0);
  const auto count = value<Word>(launch, 1);
  const auto* x = elements<const float>(launch, 2, n);
  const auto* y = elements<const float>(launch, 3, n);
  auto* sums = elements<float>(launch, 4, count);
  for (Word s = 0; x && y && sums && s < threads(launch, 0, count); ++s) {
    sums[s] = 0;
    for (Word i = s; i < n; i += count) sums[s] += x[i] * y[i];
  }
}

void grey(const Launch* launch, void*) {
  const auto width = value<Word>(launch, 0);
  const auto height = value<Word>(launch, 1);
  const auto pitch = value<Word>(launch, 2);
  const auto* rgb = elements<const std::uint8_t>(launch, 3, (height - 1) * pitch + 3 * width);
  auto* out = elements<std::uint8_t>(launch, 4, width * height);
  for (Word y = 0; rgb && out && y < threads(launch, 1, height); ++y) {
    for (Word x = 0; x < threads(launch, 0, width); ++x) {
      const std::uint8_t* const pixel = rgb + y * pitch + 3 * x;
      out[y * width + x] = static_cast<std::uint8_t>((pixel[0] + 2 * pixel[1] + pixel[2]) / 4);
    }
  }
}

[[gnu::constructor]] void define_bodies() {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!driver) return;
  auto* const define =
      reinterpret_cast<decltype(&cuda_double_define_kernel)>(dlsym(driver, "cuda_double_define_kernel"));
  if (!define) return;
  define("add_amount", add_amount, nullptr);
  define("coordinates", coordinates, nullptr);
  define("reverse_groups", reverse_groups, nullptr);
  define("saxpy", saxpy, nullptr);
  define("grey", grey, nullptr);
  define("square", square, nullptr);
  define("partial_dots", partial_dots, nullptr);
}

}  // namespace
