// Whether the elements or the pieces of a copy share bytes. Pure functions, and exact: interleaved views do not.
#pragma once

#include <optional>

#include "base/pieces.hpp"

namespace mfy {

/// Where some bytes lie among all the memory of the process. They may have a place on the host, on a device, or both.
struct Location {
  Size bytes = 0;
  Size host = 0;  // zero if they have no host address
  bool on_device = false;
  const void* buffer = nullptr;  // the driver's object, where devices have no addresses
  Size address = 0;              // on the device, or in that object
};

/// How far `b` starts after `a`, if they have bytes in common. This is the one test of overlap; the others refine it.
constexpr std::optional<std::int64_t> shift_between(const Location& a, const Location& b) {
  if (a.host != 0 && b.host != 0) {
    if (overlaps(a.host, a.bytes, b.host, b.bytes)) return static_cast<std::int64_t>(b.host - a.host);
  } else if (a.on_device && b.on_device && a.buffer == b.buffer && overlaps(a.address, a.bytes, b.address, b.bytes)) {
    return static_cast<std::int64_t>(b.address - a.address);
  }
  return {};
}

/// Strides so tangled that a search of a million steps leaves the answer open count as overlapping.

/// An axis along which the destination meets itself.
std::optional<Size> self_overlap(const Strides& strides);
/// `shift` is how far the destination's offsets start after the source's. `written_run`, if it is set, is the
/// destination's own.
bool sides_overlap(const Strides& strides, std::int64_t shift, Size written_run = 0);

struct Collision {
  Size written;  // the pieces' positions in the list
  Size other;
  bool other_is_read;
};
/// Pieces may be empty here. Without a `shift`, the source is other memory than the destination.
std::optional<Collision> find_collision(const Pieces& pieces, std::optional<std::int64_t> shift);

}  // namespace mfy
