// Repeats one element over a buffer.
#pragma once

#include "device/stream.hpp"

namespace mfy {

/// The element has been read on return.
void fill(Stream& stream, Slice to, std::span<const std::byte> element);

}  // namespace mfy
