// Strided and batched copies by the CPU, on several threads when they are large.
#pragma once

#include "base/cpu/plane_loops.hpp"
#include "base/pieces.hpp"

namespace mfy {

/// The offsets count from the two pointers. No byte that is written is written twice, or read.
void cpu_copy(std::byte* to, const std::byte* from, const Strides& strides,
              const PlaneLoop& loop = plane_loops().front());
void cpu_copy(std::byte* to, const std::byte* from, std::span<const Piece> pieces);

}  // namespace mfy
