#include "backend/gpu/gpu_memory.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/cpu/cpu_copy.hpp"
#include "base/os/address_space.hpp"
#include "base/os/process.hpp"

namespace mfy::gpu {
namespace {

constexpr Size driver_alignment = 256;
// A refusal to register this little is about the kind of memory, not its size.
constexpr Size small_registration = mib;

Size padded_for(Size bytes, Size alignment) { return bytes + (alignment > driver_alignment ? alignment : 0); }

/// Where kernels find pinned memory: not always at its host address. Zero if nowhere. Needs a Current.
Size device_address_of(const Vendor& api, void* host) {
  Address address = 0;
  const Result result = api.MemHostGetDevicePointer.attempt(&address, host, 0);
  if (result == Result::invalid_value || result == Result::not_supported) return 0;
  api.MemHostGetDevicePointer.check(result);
  return address;
}

/// The host memory that we have pinned. The driver cannot tell it from the application's, which is assumed to stay
/// pinned, where ours may go at any time. A range is listed from before the driver pins it until after it unpins it.
class OwnRanges {
 public:
  /// Returns false, and lists nothing, if a part of the range is listed.
  bool add(Range range) {
    const std::lock_guard lock(mutex_);
    return !touch(range) && ends_.emplace(range.begin, range.end).second;
  }
  void remove(Size begin) noexcept {
    const std::lock_guard lock(mutex_);
    ends_.erase(begin);
  }
  /// Whether no part of the range is ours, and `holds()` before any can become so.
  template <class Test>
  bool exclude(Range range, Test holds) {
    const std::lock_guard lock(mutex_);
    return !touch(range) && holds();
  }

 private:
  bool touch(Range range) const {
    const auto next = ends_.lower_bound(range.end);
    return next != ends_.begin() && std::prev(next)->second > range.begin;
  }

  std::mutex mutex_;  // guards ends_
  std::map<Size, Size> ends_;
};

OwnRanges& own_ranges(const Vendor& api) {
  return per_process<std::array<OwnRanges, pin_domain_count>>()[static_cast<Size>(api.pin_domain)];
}

struct DeviceStorage final : ContextStorage {
  ~DeviceStorage() override {
    const Current current(*context);
    if (base != 0) context->api().MemFree.attempt(base);
  }
  Address base = 0;
};

struct PinnedStorage final : ContextStorage {
  ~PinnedStorage() override {
    if (registered) unregister_host(*context, pages.range());
    if (!from_driver) return;
    const Current current(*context);
    context->api().MemFreeHost.attempt(from_driver);
    own_ranges(context->api()).remove(address_of(from_driver));
  }
  Pages pages;
  bool registered = false;
  void* from_driver = nullptr;
};

bool is_pinned(const Vendor& api, Size address) { return api.facts_of(address).type == MemoryType::host; }

/// The last pinned address on the way from `inside`, which is pinned, to `edge`.
Size last_pinned(const Vendor& api, Size inside, Size edge) {
  if (api.has_exact_ranges || is_pinned(api, edge)) return edge;
  while (std::max(inside, edge) - std::min(inside, edge) > 1) {
    const Size middle = std::min(inside, edge) + (std::max(inside, edge) - std::min(inside, edge)) / 2;
    (is_pinned(api, middle) ? inside : edge) = middle;
  }
  return inside;
}

LockResult just_registered(const Context& context, Range range) {
  try {
    return {LockResult::Outcome::locked, device_address_of(context.api(), range.data())};
  } catch (...) {
    unregister_host(context, range);
    throw;
  }
}

/// Linux does not let a driver pin a writable mapping of most files, or any mapping of some, and the driver gives the
/// same errors for that as for a range that is too large.
LockResult refusal_of(Range range, bool read_only, LockResult::Outcome otherwise, const char* why) {
  if (range.size() > small_registration) return {LockResult::Outcome::failed, 0, why};
  const auto regions = regions_in(range);
  if (read_only || (regions && std::ranges::any_of(*regions, &Region::shared))) {
    return {LockResult::Outcome::declined, 0,
            "the system does not let the driver pin this shared or read-only mapping"};
  }
  return {otherwise, 0, why};
}

}  // namespace

std::unique_ptr<Storage> allocate_on_device(const std::shared_ptr<Context>& context, bool managed, Size bytes,
                                            Size alignment) {
  const Vendor& api = context->api();
  auto storage = std::make_unique<DeviceStorage>();
  storage->context = context;
  const Current current(*context);
  Address base = 0;
  if (managed) {
    api.MemAllocManaged(&base, padded_for(bytes, alignment), managed_global);
  } else {
    api.MemAlloc(&base, padded_for(bytes, alignment));
  }
  storage->base = base;
  storage->size = bytes;
  storage->address = round_up(base, alignment);
  storage->handle = pointer_at(storage->address);
  storage->host = managed ? pointer_at(storage->address) : nullptr;
  storage->migrates = managed;
  return storage;
}

std::unique_ptr<Storage> allocate_pinned(const std::shared_ptr<Context>& context, Size bytes, Size alignment,
                                         int numa_node) {
  const Vendor& api = context->api();
  auto storage = std::make_unique<PinnedStorage>();
  storage->context = context;
  storage->size = bytes;
  // cuMemHostAlloc faults its pages in one by one. Registering resident huge pages is several times as fast.
  storage->pages = Pages(bytes, alignment, numa_node);
  touch_pages(storage->pages.range());
  storage->registered = register_host(*context, storage->pages.range(), false).outcome == LockResult::Outcome::locked;
  storage->host = storage->pages.data();
  const Current current(*context);
  if (!storage->registered) {
    storage->pages = Pages();
    void* memory = nullptr;
    api.MemHostAlloc(&memory, padded_for(bytes, alignment), host_portable | host_mapped | api.host_alloc_flags);
    storage->from_driver = memory;
    own_ranges(api).add(Range::of(memory, padded_for(bytes, alignment)));
    storage->host = pointer_at(round_up(address_of(memory), alignment));
  }
  storage->handle = storage->host;
  storage->address = device_address_of(api, storage->host);
  return storage;
}

std::unique_ptr<Storage> adopt_pointer(const std::shared_ptr<Context>& context, Size address, Size bytes) {
  const Vendor& api = context->api();
  const Current current(*context);
  const PointerFacts facts = api.facts_of(address);
  const void* const shown = pointer_at(address);
  if (facts.type != MemoryType::device && facts.managed == 0) {
    fail(Code::invalid_argument, shown, " is not ", api.title,
         " device memory; for host memory use pin or import_host");
  }
  if (facts.managed == 0 && facts.ordinal != context->device()) {
    fail(Code::invalid_argument, shown, " is in the context of ", api.name, ":", facts.ordinal, ", not of ", api.name,
         ":", context->device());
  }
  // A green context has a handle of its own, and shares the primary one's memory.
  if (facts.managed == 0 && facts.context && facts.context != context->get() && facts.device_address != address) {
    fail(Code::invalid_argument, shown, " is in another context than the primary one of ", api.name, ":",
         context->device(), ", where kernels would fault on it");
  }
  Size room = facts.start + facts.size - address;
  while (api.splits_reservations && room < bytes) {
    const PointerFacts next = api.facts_of(address + room);
    if (next.type != MemoryType::device || next.ordinal != facts.ordinal || next.size == 0) break;
    room += next.size;
  }
  if (bytes > room) {
    fail(Code::out_of_range, "cannot adopt ", Bytes{bytes}, " at ", shown, ": its allocation ends after ", Bytes{room});
  }
  auto storage = std::make_unique<ContextStorage>();
  storage->context = context;
  // Peer access covers only what a context has allocated.
  storage->peers_reach = facts.managed != 0 || facts.context == context->get();
  storage->size = bytes == 0 ? room : bytes;
  storage->address = address;
  storage->handle = pointer_at(address);
  return storage;
}

LockResult register_host(const Context& context, Range range, bool read_only) {
  using Outcome = LockResult::Outcome;
  const Vendor& api = context.api();
  const Abilities& can = context.can();
  if (!can.registers_host_memory) return {Outcome::declined, 0, "this device cannot register host memory"};
  if (read_only && !can.read_only_flags) return {Outcome::declined, 0, "this device cannot register read-only memory"};
  const unsigned flags =
      host_portable | (can.maps_host_memory ? host_mapped : 0) | (read_only ? can.read_only_flags.value_or(0) : 0);
  const Current current(context);
  const PointerFacts first = api.facts_of(range.begin);
  if (first.managed != 0) return {Outcome::declined, 0, "the driver does not register managed memory"};
  OwnRanges& own = own_ranges(api);
  if (!own.add(range))
    return {Outcome::declined, 0, "it lies in a part of memferry's pinned pool that is not allocated"};
  const bool overlaps = !api.finds_overlaps && (first.type == MemoryType::host || is_pinned(api, range.end - 1));
  const Result result =
      overlaps ? Result::already_registered : api.MemHostRegister.attempt(range.data(), range.size(), flags);
  if (result != Result::success) own.remove(range.begin);
  switch (result) {
    case Result::success: return just_registered(context, range);
    case Result::already_registered:
      return {Outcome::conflict, 0, "it shares a page with another of the driver's registrations"};
    case Result::not_supported:
    case Result::not_permitted: return {Outcome::declined, 0, "the driver does not register this memory"};
    case Result::invalid_value: return refusal_of(range, read_only, Outcome::failed, api.register_invalid);
    case Result::out_of_memory: return {Outcome::failed, 0, api.register_out_of_memory};
    case Result::operating_system:
      return refusal_of(range, read_only, Outcome::declined,
                        "the operating system does not let the driver pin this memory");
    default: api.fail_call(result, api.MemHostRegister.name);
  }
}

void unregister_host(const Context& context, Range range) noexcept {
  const Current current(context);
  context.api().MemHostUnregister.attempt(range.data());
  own_ranges(context.api()).remove(range.begin);
}

std::optional<ForeignRange> known_range(const Context& context, Range range) {
  const Current current(context, Current::For::queuing);
  const Vendor& api = context.api();
  const Size at = range.begin;
  const PointerFacts facts = api.facts_of(at);
  if (facts.managed != 0) return {};  // the CPU can use it like any other memory
  if (facts.type == MemoryType::device) return ForeignRange{{at, at + 1}, at, true};
  if (facts.type != MemoryType::host) return {};
  // The reported range may be in host or in device addresses, and may be rounded out to pages.
  const Size into = at - facts.start < facts.size ? at - facts.start : facts.device_address - facts.start;
  if (into >= facts.size) return {};
  const Range found{last_pinned(api, at, at - into), last_pinned(api, at, at - into + facts.size - 1) + 1};
  // If it was ours, it may have been unpinned since the first question.
  if (!own_ranges(api).exclude(found, [&] { return is_pinned(api, at); })) return {};
  return ForeignRange{found, facts.device_address == 0 ? 0 : facts.device_address - (at - found.begin)};
}

}  // namespace mfy::gpu
