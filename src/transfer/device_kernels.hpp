// Launching the library's own kernels, which rearrange and convert on a device, and the bounded memory that they work
// in.
#pragma once

#include "base/conversion.hpp"
#include "transfer/endpoint.hpp"

namespace mfy {

/// Whether the device's kernels can name it: device memory, or pinned memory within one registration. A kernel moves
/// whole words, and one across the seam of two would fault.
bool kernels_reach(Device& device, const Endpoint& end);

/// Whether the application lets kernels read its memory, or write it, as that side of a copy needs.
inline bool kernels_may_touch(const Endpoint& end, Role role) {
  return !end.place.storage || (role == source ? end.place.storage->kernels_read : end.place.storage->kernels_write);
}
inline bool kernels_may_copy(const Endpoints& ends) {
  return kernels_may_touch(ends[source], source) && kernels_may_touch(ends[destination], destination);
}

/// The same for a conversion, whose numbers on a device must also be aligned.
bool kernels_may_convert(const Endpoint& end, const Converted& shape, Role role);

/// Builds them on first use. False if the driver cannot, and then the two launches must not be called.
bool has_kernels(Device& device);

/// Device memory for one transfer, which its steps use one after another, on one stream.
struct Workspace {
  /// Of `bytes` or largest_workspace. None, at once, if there is no room for it or there are no kernels to use it.
  static Workspace take(Stream& stream, Size bytes);
  explicit operator bool() const { return static_cast<bool>(memory); }

  std::shared_ptr<const Ref<Allocation>> memory;
  Endpoint end;
};

/// With a conversion, the strides are a Converted's elements.
void launch_strided(Stream& stream, const Endpoints& ends, const Strides& strides,
                    std::optional<Conversion> conversion = {});
/// Copies the Pieces that `table` holds, which have `bytes` in all. With a conversion they count as PiecesTasks does.
void launch_table(Stream& stream, const Endpoints& ends, const Endpoint& table, Size bytes,
                  std::optional<Conversion> conversion = {});

}  // namespace mfy
