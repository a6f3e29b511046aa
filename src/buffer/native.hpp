// The driver's own objects, handed out to the application and taken in from it.
#pragma once

#include "device/stream.hpp"

namespace mfy {

/// Where a device's kernels find a slice: at an address if the device has them, else at a place.
struct KernelPlace {
  Place place;
  Size address = 0;
};

/// Fails if the slice is another device's memory, or host memory that this one cannot address.
KernelPlace kernel_place(Device& device, Slice slice);
/// For host memory; 0 if kernels do not reach it.
Size kernel_address_of_host(Device& device, Slice slice);

inline bool kernels_may_write(const Slice& slice) {
  const Storage* const storage = slice.allocation->place.storage;
  return !slice.allocation->read_only && (!storage || storage->kernels_write);
}

/// Lends a slice to the application's own work on `stream`.
KernelPlace record_native_use(Stream& stream, Slice slice, bool read_only);

/// Fails unless the device belongs to `api`, which the caller's handles are of.
void check_api(const Device& device, Api api);

Ref<Stream> adopt_stream(Device& device, void* queue, OwnerCallback owner);
Ref<Allocation> adopt_memory(Device& device, void* handle, Size bytes, bool read_only, OwnerCallback owner);
void wait_for_native_event(Stream& stream, void* event);

}  // namespace mfy
