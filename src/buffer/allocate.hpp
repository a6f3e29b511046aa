// The checked ways to get a Buffer from a device or from the user's host memory. Imports are in import.hpp.
#pragma once

#include "device/device.hpp"

namespace mfy {

/// `request.bytes` is count times element size. An empty request gives no allocation.
Ref<Allocation> allocate(Device& device, Memory memory, const BlockRequest& request);

/// What can be allocated without waiting for queued work.
Size room_in(Device& device, Memory memory);

[[noreturn]] void refuse_count(Size count, Size element_size);

/// Fails if the product does not fit in 64 bits.
inline Size bytes_for(Size count, Size element_size) {
  const auto bytes = checked_multiply(count, element_size);
  if (!bytes || element_size == 0) refuse_count(count, element_size);
  return *bytes;
}

[[noreturn]] void refuse_host_range(const void* data, Size bytes);

/// Fails for a null or wrapping range that is not empty.
inline Range host_range(const void* data, Size bytes) {
  if (bytes != 0 && (!data || !checked_add(address_of(data), bytes))) refuse_host_range(data, bytes);
  return Range::of(data, bytes);
}

struct PinOptions {
  bool read_only = false;
  bool require_locked = false;
  bool foreign = false;
  OwnerCallback owner;
};

Ref<Allocation> pin(Device& device, Range range, const PinOptions& options);
Ref<Allocation> borrow(Device& device, Range range, bool read_only, OwnerCallback owner);

/// Pins `range` for `holder`, making room in the budget if need be.
void pin_for(ExternalAllocation& holder, Range range, const PinRequest& request, bool require_locked);

/// Fails if the system would not lock a pinned allocation.
void require_locked(const Allocation& block);

/// The whole live allocation around a device address, or around a host address in a pinned allocation.
BufferRef find_buffer(Device& device, Size address);

}  // namespace mfy
