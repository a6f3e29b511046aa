// One end of a transfer, and the single command that moves bytes between two.
#pragma once

#include "device/stream.hpp"
#include "transfer/plan/route_choice.hpp"

namespace mfy {

/// Bytes as one device sees them. It has been checked, and holds no reference.
struct End {
  Allocation* allocation = nullptr;  // whose use is to be tracked; null for a host range
  Place place;                       // no storage if it is host memory
  std::byte* host = nullptr;         // null if the CPU cannot copy it
  std::byte* visible = nullptr;      // where the user can see a write without mapping it; null if nowhere
  bool pinned = false;               // stays locked for the device's driver while queued work uses it
  bool has_seams = false;            // as several registrations

  static End of_range(const std::byte* data) {
    auto* const bytes = const_cast<std::byte*>(data);  // a source is only read
    return {nullptr, {}, bytes, bytes};
  }
  /// Host memory of the library's own, which no upload can be reading.
  static End of_room(std::byte* data) { return {nullptr, {}, data}; }
  /// The slice is not empty. Another device's memory counts as host memory if the CPU reaches it.
  static End of(Device& device, const Slice& slice) {
    Allocation& whole = *slice.allocation;
    if (slice.is_host_memory()) {
      return {&whole, {}, slice.host(), slice.host(), whole.pinned_in == &device.pins(), whole.has_seams};
    }
    std::byte* const host = whole.place.storage->migrates ? nullptr : slice.host();
    return {&whole, host && whole.device != &device ? Place{} : slice.place(), host,
            whole.is_shared_import() ? slice.home() : nullptr};
  }
  /// The home of an import. The import's own end tracks the use.
  static End home_of(Device& device, Slice import) {
    const Allocation& whole = *import.allocation;
    return {nullptr, {}, import.home(), import.home(), whole.pinned_in == &device.pins(), whole.has_seams};
  }

  End operator+(Size bytes) const {
    const auto after = [=](std::byte* address) { return address ? address + bytes : nullptr; };
    return {allocation, place + bytes, after(host), after(visible), pinned, has_seams};
  }

  Side side() const {
    if (place.storage) return host ? Side::shared : Side::device;
    return pinned ? Side::pinned : Side::pageable;
  }
  /// Whether it is memory that the queues of `device` cannot name.
  bool needs_other_device(Device& device) const {
    return place.storage && allocation->device != &device && !device.backend()->reaches(*allocation->device->backend());
  }

  Access read() const { return {allocation}; }
  Access write(Size bytes) const { return {allocation, true, visible ? Range::of(visible, bytes) : Range{}}; }
};

/// Queues the driver's copy, or the CPU's if both ends are host memory. Call it inside Stream::submit.
void enqueue_copy(Queue& queue, const End& from, const End& to, Size bytes);

/// Calls `work(stream)`. If `end` is beyond that stream, it waits for it and does the work on a stream of the end's own
/// device instead, to its end.
template <class Work>
void on_owning_device(Stream& stream, const End& end, Work&& work) {
  if (!end.needs_other_device(stream.device())) return work(stream);
  stream.timeline().drain();
  Stream other(*end.allocation->device);
  other.timeline().waiting_on_failure([&] { work(other); });
  other.timeline().drain();
}

}  // namespace mfy
