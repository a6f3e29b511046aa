#include "base/cpu/cpu_scatter.hpp"

#include <algorithm>

#include "base/cpu/cpu_copy.hpp"
#include "base/cpu/thread_pool.hpp"

namespace mfy {
namespace {

// What a thread takes at a time, counted as the time of copying so many contiguous bytes.
constexpr Size task_cost = 256 * kib;
// A piece in a list costs about a cache miss, whatever its size.
constexpr Size piece_cost = 256;

/// Takes the plane's two axes out of `rest`. Its rows are the source's finest axis, if that is finer than its columns.
Plane take_plane(Strides& rest) {
  const Strides::Axis columns = rest.take(rest.axes.size() - 1);
  Strides::Axis rows;
  if (!rest.axes.empty()) {
    const auto coarseness = [](const Strides::Axis& axis) { return magnitude(axis.stride[source]) - 1; };  // 0 is last
    const auto finest = std::ranges::min_element(rest.axes, {}, coarseness);
    const bool transposes = coarseness(*finest) < coarseness(columns) && columns.stride[source] != 0;
    rows = rest.take(transposes ? static_cast<Size>(finest - rest.axes.begin()) : rest.axes.size() - 1);
  }
  return {rows.count,
          columns.count,
          rest.run,
          rows.stride[source],
          columns.stride[source],
          rows.stride[destination],
          columns.stride[destination]};
}

/// How many rows and columns make a task. `cost` is that of one run.
std::pair<Size, Size> tile_of(const Plane& plane, Size cost, Size tile_width) {
  const Size runs = std::max<Size>(task_cost / cost, 1);
  if (!plane.transposes()) {
    const Size columns = std::min(plane.columns, runs);
    return {std::clamp<Size>(runs / columns, 1, plane.rows), columns};
  }
  const Size step = std::max<Size>(tile_width / plane.run, 1);
  const Size rows = std::min(plane.rows, round_up(divide_up(runs, std::min(step, plane.columns)), 16));
  return {rows, std::min(plane.columns, divide_up(divide_up(runs, rows), step) * step)};
}

void copy_planes(std::byte* to, const std::byte* from, const Strides& outer, const Plane& plane,
                 const PlaneLoop& loop) {
  // Gaps are read and written with the runs around them, as far as they share cache lines.
  const Size gaps = plane.transposes() ? 0 : std::max(magnitude(plane.from_column), magnitude(plane.to_column));
  const Size cost = std::max(plane.run, std::min(gaps, plane.run + cache_line));
  const auto [rows, columns] = tile_of(plane, cost, loop.tile_width);
  const Size down = divide_up(plane.rows, rows);
  const Size across = divide_up(plane.columns, columns);
  const Size tiles = outer.runs() * down * across;
  const Size group = std::max<Size>(task_cost / (rows * columns * cost + piece_cost), 1);
  auto copy_group = [&, tile_rows = rows, tile_columns = columns](Size task) {
    for (Size i = task * group; i < std::min(tiles, (task + 1) * group); ++i) {
      const Size row = i % down * tile_rows;
      const Size column = i / down % across * tile_columns;
      const std::array offset = outer.offset_at(i / down / across);
      Plane tile = plane;
      tile.rows = std::min(tile_rows, plane.rows - row);
      tile.columns = std::min(tile_columns, plane.columns - column);
      const auto within = [&](std::int64_t row_stride, std::int64_t column_stride) {
        return row * static_cast<Size>(row_stride) + column * static_cast<Size>(column_stride);
      };
      loop.copy(to + (offset[destination] + within(plane.to_row, plane.to_column)),
                from + (offset[source] + within(plane.from_row, plane.from_column)), tile);
    }
  };
  parallel_for(divide_up(tiles, group), copy_group);
}

}  // namespace

void cpu_copy(std::byte* to, const std::byte* from, const Strides& strides, const PlaneLoop& loop) {
  Strides outer = strides.ordered_by(destination);
  const Size bytes = outer.bytes();
  if (outer.axes.empty() || outer.run >= 2 * parallel_copy_from) {
    for (Size index = 0; index < outer.runs(); ++index) {
      const std::array offset = outer.offset_at(index);
      cpu_copy(to + offset[destination], from + offset[source], outer.run, bytes);
    }
    return;
  }
  Plane plane = take_plane(outer);
  plane.streams = bytes >= streaming_from;

  // Streaming stores need whole lines, so the columns before the first line go apart.
  const Size lead = (0 - address_of(to + outer.offset[destination])) % cache_line;
  if (plane.streams && plane.transposes() && lead != 0 && lead % plane.run == 0 && plane.columns > cache_line) {
    Plane head = plane;
    head.columns = lead / plane.run;
    copy_planes(to, from, outer, head, loop);
    plane.columns -= head.columns;
    outer.offset[source] += head.columns * static_cast<Size>(plane.from_column);
    outer.offset[destination] += head.columns * static_cast<Size>(plane.to_column);
  }
  copy_planes(to, from, outer, plane, loop);
}

void cpu_copy(std::byte* to, const std::byte* from, std::span<const Piece> pieces) {
  // A piece that is worth several threads on its own is left out of the tasks.
  const auto is_large = [](const Piece& piece) { return piece.bytes >= 2 * parallel_copy_from; };
  std::vector<Size> starts{0};
  Size bytes = 0;
  Size cost = 0;
  for (Size i = 0; i < pieces.size(); ++i) {
    bytes += pieces[i].bytes;
    cost += is_large(pieces[i]) ? 0 : pieces[i].bytes + piece_cost;
    if (cost < task_cost && i + 1 < pieces.size()) continue;
    starts.push_back(i + 1);
    cost = 0;
  }
  const bool streams = bytes >= streaming_from;
  parallel_for(starts.size() - 1, [&](Size task) {
    for (const Piece& piece : pieces.subspan(starts[task], starts[task + 1] - starts[task])) {
      if (is_large(piece)) continue;
      run_copier(piece.bytes, streams)(to + piece.offset[destination], from + piece.offset[source], piece.bytes);
    }
  });
  for (const Piece& piece : pieces) {
    if (is_large(piece)) cpu_copy(to + piece.offset[destination], from + piece.offset[source], piece.bytes, bytes);
  }
}

}  // namespace mfy
