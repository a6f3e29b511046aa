// Repeats one element over a buffer.
#pragma once

#include "transfer/array.hpp"

namespace mfy {

/// The element has been read on return.
void fill(Stream& stream, Slice to, std::span<const std::byte> element);
/// The same for the elements of a tensor or a buffer with a layout, whose gaps keep their contents.
void fill(Stream& stream, const Array& to, std::span<const std::byte> element);

}  // namespace mfy
