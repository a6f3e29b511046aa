// Whether the elements or the pieces of a copy share bytes. Pure functions, and exact: interleaved views do not.
#pragma once

#include <optional>

#include "base/pieces.hpp"

namespace mfy {

/// Strides so tangled that a search of a million steps leaves the answer open count as overlapping.

/// An axis along which the destination meets itself.
std::optional<Size> self_overlap(const Strides& strides);
/// `shift` is how far the destination's offsets start after the source's.
bool sides_overlap(const Strides& strides, std::int64_t shift);

struct Collision {
  Size written;  // the pieces' positions in the list
  Size other;
  bool other_is_read;
};
/// Pieces may be empty here. Without a `shift`, the source is other memory than the destination.
std::optional<Collision> find_collision(const Pieces& pieces, std::optional<std::int64_t> shift);

}  // namespace mfy
