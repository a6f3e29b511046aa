#include "transfer/plan/boxes.hpp"

#include <algorithm>

namespace mfy {
namespace {

// From published measurements on GPUs, not ours: a kernel overtakes the driver between 16 and 64 small pieces, and the
// driver's 2D copy needs rows of several hundred bytes.
constexpr Size few_calls = 16;
constexpr Size few_runs = 256;
constexpr Size wide_run = 512;

/// The axis with the most steps among those that `suits`, or else none; the inner one of equals.
template <class Test>
Strides::Axis take_longest(Strides& strides, Test suits) {
  const auto steps = [&](const Strides::Axis& axis) {
    return suits(axis, source) && suits(axis, destination) ? axis.count : 0;
  };
  const auto longest = std::ranges::max_element(strides.axes.rbegin(), strides.axes.rend(), {}, steps);
  if (longest == strides.axes.rend() || steps(*longest) == 0) return {};
  return strides.take(static_cast<Size>(strides.axes.rend() - longest - 1));
}

}  // namespace

bool DriverLoad::is_light(const Description& device) const {
  return (calls <= few_calls || bytes / calls >= device.pack_below) && (runs <= few_runs || bytes / runs >= wide_run);
}

Boxes boxes_of(const Strides& strides) {
  Boxes boxes{{}, strides.ordered_by(destination)};
  Box& box = boxes.box;
  box.width = boxes.outer.run;
  const Strides::Axis rows = take_longest(boxes.outer, [&](const Strides::Axis& axis, Role role) {
    return axis.stride[role] >= static_cast<std::int64_t>(box.width);
  });
  box.height = rows.count;
  const Strides::Axis slices = take_longest(boxes.outer, [&](const Strides::Axis& axis, Role role) {
    const std::int64_t pitch = rows.stride[role];
    return pitch != 0 && axis.stride[role] % pitch == 0 &&
           axis.stride[role] / pitch >= static_cast<std::int64_t>(rows.count);
  });
  box.depth = slices.count;
  for (const Role role : {source, destination}) {
    box.row_pitch[role] = box.height > 1 ? magnitude(rows.stride[role]) : box.width;
    box.slice_pitch[role] = box.depth > 1 ? magnitude(slices.stride[role]) : box.height * box.row_pitch[role];
  }
  return boxes;
}

DriverLoad load_of(const Strides& strides) {
  const Boxes boxes = boxes_of(strides);
  return {strides.bytes(), strides.bytes() / boxes.box.width, boxes.outer.runs()};
}

DriverLoad load_of(const Pieces& pieces) {
  DriverLoad load{0, pieces.size(), pieces.size()};
  for (const Piece& piece : pieces) load.bytes += piece.bytes;
  return load;
}

bool side_is_light(const Description& device, const Strides& strides, Role role) {
  return load_of(strides.with_dense(other_than(role))).is_light(device);
}

std::optional<Piece> as_one_piece(const Strides& strides) {
  const Strides ordered = strides.axes.empty() ? strides : strides.ordered_by(destination);
  return ordered.axes.empty() ? std::optional(Piece{ordered.offset, ordered.run}) : std::nullopt;
}

std::optional<Piece> as_one_piece(const Pieces& pieces) {
  return pieces.size() == 1 ? std::optional(pieces.front()) : std::nullopt;
}

}  // namespace mfy
