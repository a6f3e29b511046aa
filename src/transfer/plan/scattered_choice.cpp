#include "transfer/plan/scattered_choice.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace mfy {
namespace {

// From published measurements on GPUs, not ours: a kernel overtakes the driver between 16 and 64 small pieces, and the
// driver's 2D copy needs rows of several hundred bytes.
constexpr Size few_calls = 16;
constexpr Size few_runs = 256;
constexpr Size wide_run = 512;

MethodChoice choose_packing(const ScatteredFacts& facts) {
  const CopyFacts& copy = facts.copy;
  if (!is_host(copy.from) && !is_host(copy.to)) return {Method::kernel, "a kernel moves the pieces on the device"};
  const bool is_pinned = copy.timing == Timing::queued && (copy.from == Side::pinned || copy.to == Side::pinned);
  if (is_pinned && facts.host_side_is_light) {
    return {Method::pack_on_device, "the pinned side moves as it lies, and a kernel rearranges it"};
  }
  if (is_pinned && facts.kernels_reach_host) return {Method::kernel, "a kernel reaches the pieces in pinned memory"};
  return {Method::pack_on_host, "the pieces are too small or too many for the driver"};
}

MethodChoice forced_method(const Description& device, const ScatteredFacts& facts) {
  const CopyFacts& copy = facts.copy;
  const bool host_to_host = is_host(copy.from) && is_host(copy.to);
  if (copy.forced == Route::staged || (copy.forced == Route::packed && host_to_host)) {
    refuse_route(device, copy.forced, host_to_host ? "both ends are host memory" : "it is not contiguous");
  }
  if (copy.forced == Route::packed) return {choose_packing(facts).method, "the options force it"};
  const RouteChoice plain = choose_route(device, copy);
  return {plain.route == Route::direct ? Method::direct : Method::driver, plain.reason};
}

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

MethodChoice choose_method(const Description& device, const ScatteredFacts& facts) {
  const CopyFacts& copy = facts.copy;
  if (copy.forced != Route::none) return forced_method(device, facts);
  const bool has_host_end = is_host(copy.from) || is_host(copy.to);
  const bool is_queued = copy.timing == Timing::queued;
  if (copy.from != Side::device && copy.to != Side::device &&
      (!is_queued || device.runs_host_work || (is_host(copy.from) && is_host(copy.to)))) {
    return {Method::direct, "the CPU reaches both ends"};
  }

  // A host range is the driver's only where a contiguous one would be.
  const bool driver_takes_it =
      !has_host_end || (is_queued ? copy.from == Side::pinned || copy.to == Side::pinned || device.queues_pageable
                                  : facts.range_is_pinned || !device.stages());
  if (driver_takes_it && facts.load.is_light(device)) return {Method::driver, "the pieces are few or large"};
  const MethodChoice packing = choose_packing(facts);
  if (packing.method == Method::pack_on_host && is_queued && driver_takes_it &&
      (copy.stream_busy || device.runs_late)) {
    return {Method::driver, "only the driver can queue this copy"};
  }
  return packing;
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

}  // namespace mfy
