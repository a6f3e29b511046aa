// The driver doubles run no device code, so here is what each kernel of the conformance suite and of the examples does.
//
// Linking this in is enough. It looks for the double when the program starts, and does nothing on a real driver.
#include "support/kernel_body.hpp"

namespace {

using namespace kernel_body;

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
  define("add_amount", add_amount);
  define("coordinates", coordinates);
  define("reverse_groups", reverse_groups);
  define("saxpy", saxpy);
  define("grey", grey);
  define("square", square);
  define("partial_dots", partial_dots);
}

}  // namespace
