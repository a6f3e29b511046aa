// Whether one of many copies writes bytes that another reads or writes. Pure, and exact: interleaved views do not.
#pragma once

#include <functional>
#include <span>

#include "transfer/plan/overlap.hpp"

namespace mfy {

/// One side of one copy. The offsets of its bytes count from the start of `where`.
struct CopySide {
  Location where;
  Size copy = 0;
  Role role = source;
};

/// These are asked only about sides whose locations overlap.
struct SideShapes {
  /// Strides whose side in that Role covers the side's bytes, and perhaps more.
  std::function<Strides(const CopySide&)> outline;
  /// Its very bytes; nothing if they are more runs than `most`.
  std::function<std::optional<std::vector<Range>>(const CopySide&, Size most)> runs;

  /// For sides that fill their locations.
  static SideShapes dense();
};

/// The two sides of one copy are known to be apart. Sides that interleave in millions of runs, and in no regular way,
/// count as overlapping.
std::optional<Collision> find_collision(std::span<const CopySide> sides, const SideShapes& shapes);

}  // namespace mfy
