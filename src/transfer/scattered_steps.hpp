// The steps of a scattered copy that depend on its shape, once for Strides and once for Pieces.
#pragma once

#include <functional>

#include "transfer/device_kernels.hpp"
#include "transfer/plan/scattered_choice.hpp"

namespace mfy {

/// The two ends by Role. The shape's offsets count from their starts.
using Spans = std::array<Span, 2>;

inline std::array<Access, 2> accesses_of(const Spans& ends) { return {ends[source].read(), ends[destination].write()}; }
inline Role host_role(const Spans& ends) { return ends[source].end.place.storage ? destination : source; }
inline CopyEnd driver_end(const Span& span) { return {span.end.place, span.end.host}; }

/// No step, and so no workspace, is larger.
inline constexpr Size largest_step = 4 * mib;

DriverLoad load_of(const Strides& strides);
DriverLoad load_of(const Pieces& pieces);

/// Whether the driver could move that side to or from dense memory at full speed, for pack_on_device.
bool side_is_light(const Description& device, const Strides& strides, Role role);

/// These only queue. The host end, if there is one, stays as it is until the stream gets there.
void hand_to_driver(Stream& stream, const Spans& ends, const Strides& strides);
void hand_to_driver(Stream& stream, const Spans& ends, const Pieces& pieces);

/// These return false, with nothing moved, if the kernels or a workspace cannot be had.
bool run_kernel(Stream& stream, const Spans& ends, const Strides& strides);
bool run_kernel(Stream& stream, const Spans& ends, const Pieces& pieces);
bool pack_on_device(Stream& stream, const Spans& ends, const Strides& strides);
/// The CPU may touch the host end during the call, and has finished with it on return.
bool pack_on_host(Stream& stream, const Spans& ends, const Strides& strides);
bool pack_on_host(Stream& stream, const Spans& ends, const Pieces& pieces);

/// Divides a copy into steps through dense memory of `largest_step` bytes, and calls `step(into it, out of it)`.
void for_each_relay(const Strides& strides, const std::function<void(const Strides&, const Strides&)>& step);
void for_each_relay(const Pieces& pieces, const std::function<void(const Pieces&, const Pieces&)>& step);

}  // namespace mfy
