#include "transfer/copy.hpp"

#include "device/observed.hpp"
#include "transfer/move.hpp"

namespace mfy {
namespace {

/// Returns whether there is anything to copy.
bool check_sizes(Stream& stream, Size from, Size to) {
  stream.timeline().check();
  if (from != to) {
    fail(Code::size_mismatch, "the source has ", Bytes{from}, " and the destination ", Bytes{to},
         "; to copy a part, take a slice");
  }
  return from != 0;
}

[[noreturn]] void refuse_overlap(Size bytes) {
  fail(Code::overlap, "the source and the destination, of ", Bytes{bytes},
       " each, overlap; copy through another buffer");
}

void check_apart_from_home(const Slice& slice, Range host) {
  if (slice.home() && Range::of(slice.home(), slice.size).touches(host)) {
    fail(Code::overlap, "the ", Bytes{slice.size}, " at ", static_cast<const void*>(host.data()),
         " overlap the import's home at ", static_cast<const void*>(slice.home()), " without being the same place");
  }
}

/// Whether `host` is the slice's own place in its home. Fails if it overlaps the slice in any other way.
bool is_own_home(const Slice& slice, Range host) {
  if (slice.home() == host.data()) return true;
  check_apart_from_home(slice, host);
  if (share_bytes(slice, host)) refuse_overlap(slice.size);
  return false;
}

/// Where the slice's own bytes lie in host memory, if they do.
std::byte* host_address(const Slice& slice) {
  return slice.allocation->is_shared_import() ? slice.home() : slice.host();
}

Transfer counted_synchronise(Stream& stream, Slice import, Towards towards, Timing timing, Route forced = Route::none) {
  const bool fetches = towards == Towards::home;
  const MemoryAccess device{import, !fetches};
  const MemoryAccess home = MemoryAccess::home_of(import, fetches);
  return counted(
      stream, observed(stream, fetches ? "fetch" : "publish", timing, fetches ? device : home, fetches ? home : device,
                       [&] { return synchronise(stream, import, towards, timing, forced); }));
}

Transfer checked_synchronise(Stream& stream, Slice import, Towards towards) {
  stream.timeline().check();
  if (import.size == 0) return counted(stream, nothing_moved);
  if (!import.home()) {
    fail(Code::invalid_argument, "the buffer, of ", Bytes{import.size},
         ", is not an import, so it has no home; copy it");
  }
  // The home of a read-only import may have changed, so it can be published.
  import.allocation->check_access(towards == Towards::home || !import.allocation->read_only);
  return counted_synchronise(stream, import, towards, Timing::queued);
}

}  // namespace

bool share_bytes(const Slice& slice, Range host) {
  const std::byte* const own = host_address(slice);
  return own && Range::of(own, slice.size).touches(host);
}

bool share_bytes(const Slice& a, const Slice& b) {
  if (a.allocation == b.allocation) return overlaps(a.offset, a.size, b.offset, b.size);
  if (const std::byte* own = host_address(b); own && share_bytes(a, Range::of(own, b.size))) return true;
  if (a.is_host_memory() || b.is_host_memory() || a.allocation->device != b.allocation->device) return false;
  // The application may adopt memory twice, or memory that is ours.
  const Place x = a.place();
  const Place y = b.place();
  return (x.storage->address != 0 || x.storage->handle == y.storage->handle) &&
         overlaps(x.storage->address + x.offset, a.size, y.storage->address + y.offset, b.size);
}

void check_host_range(Device& device, Range range, bool writes) {
  if (writes) device.pins().check_writable(range);
  if (device.description().knows_pointers) device.pins().segment_at(*device.backend(), range);
}

Transfer synchronise(Stream& stream, Slice import, Towards towards, Timing timing, Route forced) {
  Transfer moved = shared_with_home;
  on_owning_device(stream, End::of(stream.device(), import), [&](Stream& near) {
    const End device = End::of(near.device(), import);
    const End home = End::home_of(near.device(), import);
    const bool publishes = towards == Towards::device;
    const End& from = publishes ? home : device;
    const End& to = publishes ? device : home;
    if (!import.allocation->is_shared_import()) {
      moved = move_bytes(near, from, to, import.size, timing, forced);
      return;
    }
    const std::array accesses{device.read(), to.write(import.size)};
    // A driver that wraps memory may keep a copy of it. One that shares it sees that the two ends are the same bytes.
    if (device.place.storage) {
      near.submit(accesses, [&](Queue& queue, Tick) { enqueue_copy(queue, from, to, import.size); });
      if (timing != Timing::queued) near.timeline().drain();
    } else if (timing != Timing::queued) {
      near.wait_for_host_access(accesses);
    }
  });
  return moved;
}

void fill_twin(Slice import) {
  Stream own(*import.allocation->device);
  counted_synchronise(own, import, Towards::device, Timing::finished);
}

Transfer upload(Stream& stream, Range from, const Slice& to, Route forced) {
  if (!check_sizes(stream, from.size(), to.size)) return counted(stream, nothing_moved);
  check_writable(to);
  if (is_own_home(to, from)) return counted_synchronise(stream, to, Towards::device, Timing::finished, forced);
  const End end = End::of(stream.device(), to);
  if (end.host) check_host_range(stream.device(), from, false);  // the other routes look the range up themselves
  return counted(stream,
                 observed(stream, "upload", Timing::source_read, MemoryAccess::of(from, false), {to, true}, [&] {
                   return move_bytes(stream, End::of_range(from.data()), end, to.size, Timing::source_read, forced);
                 }));
}

Transfer download(Stream& stream, const Slice& from, Range to, Route forced) {
  if (!check_sizes(stream, from.size, to.size())) return counted(stream, nothing_moved);
  const bool fetches = is_own_home(from, to);
  from.allocation->check_access(fetches);
  if (fetches) return counted_synchronise(stream, from, Towards::home, Timing::finished, forced);
  const End end = End::of(stream.device(), from);
  stream.device().pins().check_writable(to);
  if (end.host) check_host_range(stream.device(), to, false);
  return counted(stream, observed(stream, "download", Timing::finished, {from}, MemoryAccess::of(to, true), [&] {
                   return move_bytes(stream, end, End::of_range(to.data()), from.size, Timing::finished, forced);
                 }));
}

Transfer copy(Stream& stream, const Slice& from, const Slice& to, Route forced) {
  if (!check_sizes(stream, from.size, to.size)) return counted(stream, nothing_moved);
  from.allocation->check_access(false);
  check_writable(to);
  if (from.allocation != to.allocation) {
    if (from.is_host_memory() && to.home() == from.host()) {
      return counted_synchronise(stream, to, Towards::device, Timing::finished, forced);
    }
    if (to.is_host_memory() && from.home() == to.host()) {
      return counted_synchronise(stream, from, Towards::home, Timing::finished, forced);
    }
    if (from.is_host_memory()) check_apart_from_home(to, Range::of(from.host(), from.size));
    if (to.is_host_memory()) check_apart_from_home(from, Range::of(to.host(), to.size));
  }
  if (share_bytes(from, to)) refuse_overlap(to.size);
  Device& device = stream.device();
  return counted(stream, observed(stream, "copy", Timing::queued, {from}, {to, true}, [&] {
                   return move_bytes(stream, End::of(device, from), End::of(device, to), to.size, Timing::queued,
                                     forced);
                 }));
}

Transfer publish(Stream& stream, Slice import) { return checked_synchronise(stream, import, Towards::device); }

Transfer fetch(Stream& stream, Slice import) { return checked_synchronise(stream, import, Towards::home); }

}  // namespace mfy
