#include "transfer/plan/spans.hpp"

namespace mfy {
namespace {

constexpr Size largest_unit = 16;
constexpr Size table_overhead = sizeof(Piece) + largest_unit;

}  // namespace

Piece PieceCursor::next(Size limit) {
  const Piece& whole = rest_.front();
  const Piece part{{whole.offset[source] + into_, whole.offset[destination] + into_},
                   std::min(whole.bytes - into_, limit)};
  into_ += part.bytes;
  if (into_ == whole.bytes) {
    into_ = 0;
    rest_ = rest_.subspan(1);
  }
  return part;
}

PackedPieces PieceCursor::pack(Size room, bool with_table) {
  PackedPieces packed;
  for (Size left = room; !done() && left >= (with_table ? table_overhead + largest_unit : 1);) {
    const Piece piece =
        next(with_table ? std::min(round_down(left - table_overhead, largest_unit), largest_table_piece) : left);
    const Size at = with_table ? round_up(packed.bytes, alignment_of(piece.bytes | largest_unit)) : packed.bytes;
    packed.by_role[source].push_back({{piece.offset[source], at}, piece.bytes});
    packed.by_role[destination].push_back({{at, piece.offset[destination]}, piece.bytes});
    left -= at + piece.bytes - packed.bytes + (with_table ? sizeof(Piece) : 0);
    packed.bytes = at + piece.bytes;
    packed.payload += piece.bytes;
  }
  return packed;
}

Size packed_bytes(const Pieces& pieces, bool with_table) {
  Size bytes = 0;
  for (const Piece& piece : pieces) bytes += piece.bytes;
  return bytes + (with_table ? (pieces.size() + bytes / largest_table_piece + 2) * table_overhead : 0);
}

bool is_contiguous(const Pieces& pieces, Role role) {
  const auto apart = [=](const Piece& a, const Piece& b) { return a.offset[role] + a.bytes != b.offset[role]; };
  return std::ranges::adjacent_find(pieces, apart) == pieces.end();
}

}  // namespace mfy
