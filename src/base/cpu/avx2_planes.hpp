// The planes for which a compiler's AVX2 code is slow, by hand. The caller knows that the CPU has AVX2.
#pragma once

#include "base/cpu/plane_loops.hpp"

namespace mfy {

/// The bytes of each destination row that a tile has. Memory takes a few long bursts of stores better than many short.
inline constexpr Size streamed_tile_width = 4 * cache_line;

/// The first rows and columns of a plane, which a function has copied. It is empty if the plane has another shape.
struct Corner {
  Size rows = 0;
  Size columns = 0;
};

/// A transposition beyond the cache, of elements of 1 to 8 bytes into aligned rows.
Corner stream_tiles(std::byte* to, const std::byte* from, const Plane& plane);

/// Three channels of one byte each, to planes.
Corner split_rgb(std::byte* to, const std::byte* from, const Plane& plane);

}  // namespace mfy
