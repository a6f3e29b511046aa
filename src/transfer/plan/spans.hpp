// How a transfer is cut into spans.
#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "base/pieces.hpp"

namespace mfy {

// A span costs a few driver calls, about as long as copying a tenth of this.
inline constexpr Size smallest_span = 256 * kib;
/// One that also takes a launch of a kernel costs several times as much.
inline constexpr Size smallest_kernel_span = mib;
/// No span that needs a workspace on the device is larger.
inline constexpr Size largest_workspace = 4 * mib;
/// A piece in a kernel's table has at most this many bytes, so that no work item is left with much more than the
/// others.
inline constexpr Size largest_table_piece = 64 * kib;

/// The size of the span that starts `done` bytes into a transfer of `total`, unless the staging ring's slots are
/// smaller. The first spans are small, so that the link starts early. None is more than a sixteenth of the whole, since
/// the two halves of a transfer overlap for all of it but one span.
constexpr Size span_bytes(Size total, Size done) {
  return std::max(std::bit_floor(std::min(done, total / 16)), smallest_span);
}

/// Some pieces of a batch on their way through dense memory.
struct PackedPieces {
  std::array<Pieces, 2> by_role;  // that Role's side is the user's, and the other is the dense memory
  Size bytes = 0;                 // of the dense memory, with its padding
  Size payload = 0;
};

/// Hands out a list's pieces in order, cut to size. The list outlives it.
class PieceCursor {
 public:
  explicit PieceCursor(const Pieces& pieces) : rest_(pieces) {}
  bool done() const { return rest_.empty(); }

  Piece next(Size limit);
  /// As many as fit `room`. `with_table`: each also takes room for its entry in a table, and lies aligned as its size
  /// allows.
  PackedPieces pack(Size room, bool with_table);

 private:
  std::span<const Piece> rest_;
  Size into_ = 0;
};

/// The dense memory that all the pieces would take at most.
Size packed_bytes(const Pieces& pieces, bool with_table);
bool is_contiguous(const Pieces& pieces, Role role);

}  // namespace mfy
