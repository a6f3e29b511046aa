// Launching the library's own kernels, which rearrange bytes on a device, and the bounded memory that they work in.
#pragma once

#include "base/pieces.hpp"
#include "transfer/end.hpp"

namespace mfy {

/// The first `bytes` from an end.
struct Span {
  End end;
  Size bytes = 0;

  Access read() const { return end.read(); }
  Access write() const { return end.write(bytes); }
  Range host_range() const { return Range::of(end.host, bytes); }
};

/// Whether the device's kernels can name it: device memory, or pinned memory that has one range of device addresses.
bool kernels_reach(Device& device, const Span& span);

/// Device memory for one transfer, which its steps use one after another. Null, at once, if there is no room.
Ref<Allocation> take_workspace(Stream& stream, Size bytes);
inline Span span_of(Stream& stream, Allocation& workspace) {
  return {End::of(stream.device(), Slice::of(workspace)), workspace.size};
}

/// Builds them on first use. False if the driver cannot, and then the two below must not be called.
bool has_kernels(Device& device);

void launch_strided(Stream& stream, const Span& from, const Span& to, const Strides& strides);

/// A piece in a table has at most this many bytes, so that no work item is left with much more than the others.
inline constexpr Size largest_table_piece = 64 * kib;
/// Copies the `count` Pieces that `table` holds, which have `bytes` in all.
void launch_table(Stream& stream, const Span& table, Size count, Size bytes, const Span& from, const Span& to);

}  // namespace mfy
