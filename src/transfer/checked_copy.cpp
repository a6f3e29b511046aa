#include "transfer/checked_copy.hpp"

namespace mfy {
namespace {

/// Whether each byte stays where it is, if the destination starts `shift` bytes after the source.
bool stays(const std::array<Size, 2>& offset, std::int64_t shift) {
  return offset[source] == offset[destination] + static_cast<Size>(shift);
}

}  // namespace

bool is_own_home(const Overlap& overlap, const Strides& strides) {
  const auto is_alike = [](const Strides::Axis& axis) { return axis.stride[source] == axis.stride[destination]; };
  return overlap.in_home && stays(strides.offset, overlap.shift.value_or(0)) &&
         std::ranges::all_of(strides.axes, is_alike);
}

bool is_own_home(const Overlap& overlap, const Pieces& pieces) {
  const auto is_in_place = [&](const Piece& piece) {
    return piece.bytes == 0 || stays(piece.offset, overlap.shift.value_or(0));
  };
  return overlap.in_home && std::ranges::all_of(pieces, is_in_place);
}

void count_from_import(Strides& strides, Role home) { strides.offset[home] = strides.offset[other_than(home)]; }

void count_from_import(Pieces& pieces, Role home) {
  for (Piece& piece : pieces) piece.offset[home] = piece.offset[other_than(home)];
}

std::optional<std::vector<Range>> runs_of(const Strides& strides, Role role, Size most) {
  // With the other side made alike, a transposed dense tensor is one run.
  Strides side{strides.run, {strides.offset[role], strides.offset[role]}, {}};
  for (const auto& [count, stride] : strides.axes) {
    if (stride[role] != 0) side.axes.push_back({count, {stride[role], stride[role]}});
  }
  side = side.ordered_by(role);
  if (side.runs() > most) return {};
  std::vector<Range> runs(side.runs());
  for (Size index = 0; index < runs.size(); ++index) {
    const Size offset = side.offset_at(index)[role];
    runs[index] = {offset, offset + side.run};
  }
  return runs;
}

std::optional<std::vector<Range>> runs_of(const Pieces& pieces, Role role, Size most) {
  if (pieces.size() > most) return {};
  std::vector<Range> runs;
  runs.reserve(pieces.size());
  for (const Piece& piece : pieces) runs.push_back({piece.offset[role], piece.offset[role] + piece.bytes});
  return runs;
}

}  // namespace mfy
