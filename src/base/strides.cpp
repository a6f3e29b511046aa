#include "base/strides.hpp"

#include <algorithm>

namespace mfy {
namespace {

/// Offsets wrap on purpose: a negative stride is added as its two's complement.
void advance(std::array<Size, 2>& offset, const Strides::Axis& axis, Size steps) {
  for (const Role role : {source, destination}) offset[role] += steps * static_cast<Size>(axis.stride[role]);
}

/// Whether `outer` goes on where `count` steps of `stride` end, on both sides.
bool continues(const Strides::Axis& outer, Size count, std::array<std::int64_t, 2> stride) {
  const auto steps = static_cast<std::int64_t>(count);
  return outer.stride[source] == steps * stride[source] && outer.stride[destination] == steps * stride[destination];
}

}  // namespace

Size Strides::runs() const {
  Size count = 1;
  for (const Axis& axis : axes) count *= axis.count;
  return count;
}

Range Strides::reach(Role role) const {
  Range range{offset[role], offset[role] + run};
  for (const Axis& axis : axes) {
    (axis.stride[role] < 0 ? range.begin : range.end) += (axis.count - 1) * static_cast<Size>(axis.stride[role]);
  }
  return range;
}

Strides Strides::ordered_by(Role role) const {
  Strides result = *this;
  std::erase_if(result.axes, [](const Axis& axis) { return axis.count == 1; });
  for (Axis& axis : result.axes) {
    if (axis.stride[role] >= 0) continue;
    advance(result.offset, axis, axis.count - 1);
    axis.stride = {-axis.stride[source], -axis.stride[destination]};
  }
  // An axis along which a source repeats goes outside, where it leaves the rest contiguous.
  std::ranges::sort(result.axes, std::greater(), [=](const Axis& axis) {
    return std::pair(axis.stride[role] == 0 ? INT64_MAX : axis.stride[role], axis.stride[other_than(role)]);
  });
  for (Size inner = result.axes.size(); inner-- > 1;) {
    Axis& outer = result.axes[inner - 1];
    if (!continues(outer, result.axes[inner].count, result.axes[inner].stride)) continue;
    const Axis merged = result.take(inner);
    outer = {outer.count * merged.count, merged.stride};
  }
  if (!result.axes.empty() && continues(result.axes.back(), result.run, {1, 1})) {
    result.run *= result.take(result.axes.size() - 1).count;
  }
  return result;
}

Strides Strides::with_dense(Role role) const {
  Strides result = *this;
  result.offset[role] = 0;
  Size stride = run;
  for (auto axis = result.axes.rbegin(); axis != result.axes.rend(); ++axis) {
    axis->stride[role] = static_cast<std::int64_t>(stride);
    stride *= axis->count;
  }
  return result;
}

Strides Strides::part_at(Size position, Size limit) const {
  const Size into_run = position % run;
  Strides part{std::min(run - into_run, limit), offset_at(position / run), {}};
  for (Size& start : part.offset) start += into_run;
  if (part.run != run) return part;

  Size index = position / run;
  Size bytes = run;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const Size count = std::min(axis->count - index % axis->count, limit / bytes);
    if (count > 1) part.axes.insert(part.axes.begin(), {count, axis->stride});
    if (count != axis->count) break;
    index /= count;
    bytes *= count;
  }
  return part;
}

std::array<Size, 2> Strides::offset_at(Size index) const {
  std::array<Size, 2> result = offset;
  for (auto axis = axes.rbegin(); axis != axes.rend() && index != 0; ++axis) {
    advance(result, *axis, index % axis->count);
    index /= axis->count;
  }
  return result;
}

Strides::Axis Strides::take(Size axis) {
  const Axis taken = axes[axis];
  axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(axis));
  return taken;
}

}  // namespace mfy
