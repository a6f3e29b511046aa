// What the kernels of examples/poisson do on the CUDA double, which runs no PTX. Linking this in is enough.
#include "support/kernel_body.hpp"

namespace {

using namespace kernel_body;

void stencil(const Launch* launch, void*) {
  const auto width = value<Word>(launch, 0);
  const auto height = value<Word>(launch, 1);
  const auto first = value<Word>(launch, 2);
  const auto columns = value<Word>(launch, 3);
  const Word row = width + 2;
  const auto* x = elements<const double>(launch, 4, row * (height + 2));
  auto* y = elements<double>(launch, 5, row * (height + 2));
  for (Word k = 0; x && y && k < threads(launch, 0, columns * height); ++k) {
    const Word at = (k / columns + 1) * row + k % columns + first;
    y[at] = 4 * x[at] - x[at - 1] - x[at + 1] - x[at - row] - x[at + row];
  }
}

void combine(const Launch* launch, void*) {
  const Word count = threads(launch, 0, value<Word>(launch, 0));
  const auto* x = elements<const double>(launch, 2, count);
  auto* y = elements<double>(launch, 4, count);
  for (Word k = 0; x && y && k < count; ++k) y[k] = value<double>(launch, 1) * x[k] + value<double>(launch, 3) * y[k];
}

void row_dots(const Launch* launch, void*) {
  const auto width = value<Word>(launch, 0);
  const auto height = value<Word>(launch, 1);
  const auto* x = elements<const double>(launch, 2, (width + 2) * (height + 2));
  const auto* y = elements<const double>(launch, 3, (width + 2) * (height + 2));
  auto* sums = elements<double>(launch, 4, height);
  for (Word j = 0; x && y && sums && j < threads(launch, 0, height); ++j) {
    const Word first = (j + 1) * (width + 2) + 1;
    sums[j] = 0;
    for (Word at = first; at < first + width; ++at) sums[j] += x[at] * y[at];
  }
}

[[gnu::constructor]] void define_bodies() {
  define("stencil", stencil);
  define("combine", combine);
  define("row_dots", row_dots);
}

}  // namespace
