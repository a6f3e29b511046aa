#include "buffer/scratch.hpp"

#include <numeric>
#include <unordered_map>

#include "buffer/allocate.hpp"

namespace mfy {
namespace {

struct Buffers {
  Ref<Device> bound_to;
  Ref<Allocation> host;
  Ref<Allocation> device;
  bool is_symmetric = false;

  Size capacity() const { return device ? device->size : 0; }
};

/// Buffers are allocated and dropped outside the mutex.
struct Table {
  std::mutex mutex;
  std::unordered_map<Size, Buffers> entries;
};

// Never reused, not even by a forked child, so the number of a released scratch finds nothing.
std::atomic<Size> last_id{0};

Buffers allocate_buffers(Device& device, ScratchKind kind, Size bytes) {
  Buffers fresh{Ref(device), {}, allocate(device, Memory::device, {.bytes = bytes}), kind == ScratchKind::symmetric};
  if (kind != ScratchKind::device_only) fresh.host = allocate(device, Memory::pinned, {.bytes = bytes});
  return fresh;
}

/// Doubles, so that growing by small steps takes few allocations; near a limit, goes half the way to it. Never fails,
/// or waits, for the sake of that.
Buffers grow(Device& device, ScratchKind kind, Size capacity, Size bytes) {
  Size room = std::min(room_in(device, Memory::device), device.description().max_buffer_bytes);
  if (kind != ScratchKind::device_only) room = std::min(room, room_in(device, Memory::pinned));
  const Size generous = std::min(2 * capacity, std::midpoint(bytes, std::max(bytes, room)));
  Buffers fresh;
  if (generous > bytes && ignore_errors([&] { fresh = allocate_buffers(device, kind, generous); })) return fresh;
  return allocate_buffers(device, kind, bytes);
}

void check_binding(const Buffers& buffers, const Device* device) {
  if (!device || device == buffers.bound_to.get()) return;
  fail(Code::invalid_argument, "the scratch is bound to ", buffers.bound_to->description().name, ", not to ",
       device->description().name, "; release it first");
}

}  // namespace

void reserve_scratch(Size& id, ScratchKind kind, Device* device, Size bytes) {
  auto& table = per_process<Table>();
  Buffers other;  // the new ones, then the old ones; dropped after the lock
  Ref<Device> bound;
  std::unique_lock lock(table.mutex);
  Size capacity = 0;
  if (const auto found = table.entries.find(id); found != table.entries.end()) {
    check_binding(found->second, device);
    capacity = found->second.capacity();
    if (bytes <= capacity) return;
    bound = found->second.bound_to;
    device = bound.get();
  }
  if (!device) fail(Code::invalid_argument, "the first reserve of a scratch must name its device");
  lock.unlock();
  other = grow(*device, kind, capacity, bytes);
  lock.lock();
  if (id == 0) id = ++last_id;
  Buffers& current = table.entries[id];
  if (current.bound_to) check_binding(current, device);
  if (!current.bound_to || other.capacity() > current.capacity()) std::swap(current, other);
}

BufferRef scratch_buffer(const Size& id, Memory side) {
  auto& table = per_process<Table>();
  const std::lock_guard lock(table.mutex);
  const auto found = table.entries.find(id);
  if (found == table.entries.end()) return {};
  return BufferRef(side == Memory::pinned ? found->second.host : found->second.device);
}

void release_scratch(Size& id) {
  auto& table = per_process<Table>();
  std::unique_lock lock(table.mutex);
  const auto released = table.entries.extract(std::exchange(id, 0));
  lock.unlock();
}

void release_all_scratch(const Device* device) {
  auto& table = per_process<Table>();
  std::vector<Buffers> released;
  const std::lock_guard lock(table.mutex);
  released.reserve(table.entries.size());
  for (auto entry = table.entries.begin(); entry != table.entries.end();) {
    const bool goes = !entry->second.is_symmetric && (!device || entry->second.bound_to.get() == device);
    if (goes) released.push_back(std::move(entry->second));
    entry = goes ? table.entries.erase(entry) : std::next(entry);
  }
}

}  // namespace mfy
