// Loops that copy two axes of a strided copy, for each instruction set.
#pragma once

#include <span>

#include "base/checked.hpp"

namespace mfy {

/// Rows of columns of runs. Columns are the axis along which the destination is finest.
struct Plane {
  Size rows = 1;
  Size columns = 1;
  Size run = 1;
  std::int64_t from_row = 0, from_column = 0;
  std::int64_t to_row = 0, to_column = 0;
  bool streams = false;  // the whole copy is too large for the cache

  /// The source is finest along the rows, so both sides gain from small tiles.
  bool transposes() const { return rows > 1 && from_row != 0 && magnitude(from_row) < magnitude(from_column); }
};

struct PlaneLoop {
  const char* name;
  /// The stores are visible to other threads and to devices on return.
  void (*copy)(std::byte* to, const std::byte* from, const Plane& plane);
  Size tile_width = 2 * cache_line;  // the bytes of each destination row that a transposition likes to be given
};

/// The loops that this CPU can run, fastest first. The last one is portable.
std::span<const PlaneLoop> plane_loops();

}  // namespace mfy
