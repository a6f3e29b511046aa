#include "transfer/observed_scatter.hpp"

namespace mfy {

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
