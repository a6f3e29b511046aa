#include "device/external_allocation.hpp"

#include "device/deferred.hpp"
#include "device/device.hpp"
#include "memory/label.hpp"

namespace mfy {

Ref<ExternalAllocation> ExternalAllocation::create(Device& device, Kind kind, Size size) {
  auto* const made = new ExternalAllocation;
  device.retain();
  made->device = &device;
  made->kind = kind;
  made->memory = kind == Kind::pin                              ? Memory::pinned
                 : kind == Kind::borrow || kind == Kind::keeper ? Memory::borrowed
                                                                : Memory::device;
  made->size = size;
  return Ref<ExternalAllocation>::adopt(made);
}

ExternalAllocation::~ExternalAllocation() {
  if (twin) twin->twin_of = nullptr;
  if (has_debug_info) forget_debug_info(*this, true);
}

void ExternalAllocation::hold_pins(Registrations covering, Range host_range) {
  pins = std::move(covering);
  bool locked = true;
  for (const auto& entry : pins) {
    entry->add_user();
    locked = locked && !entry->why_unlocked;
    read_only = read_only || entry->read_only;
  }
  pinned_in = locked ? &device->pins() : nullptr;
  has_seams = !pins.front()->piece_at(host_range.begin).range.contains(host_range);
}

void ExternalAllocation::announce() {
  tell_observers(&Observer::attached, *this);
  tell_observers(&Observer::allocated, *this);
}

void ExternalAllocation::add_owner(std::shared_ptr<void> owner) {
  const std::lock_guard guard(lock);
  owners.push_back(std::move(owner));
}

void ExternalAllocation::drop() noexcept {
  const auto own_device = Ref<Device>::adopt(device);
  if (has_debug_info) tell_observers(&Observer::detached, *this);
  uses.mark_native_work();
  if (table) table->erase(*this);
  for (const auto& entry : pins) entry->remove_user();
  const bool keeps_something = !owners.empty() || !pins.empty() || storage || twin;
  // After a failure the wait ends with work that may never be done. The user's memory must be let go all the same, but
  // a twin is ours to keep from reuse.
  if (waits_when_dropped && !uses.wait()) {
    pins.clear();
    storage.reset();
    if (!twin) uses.clear();
  }
  // The user may now free memory that nothing else owns, so pins that were dropped earlier must let go of it too.
  for (const auto& entry : pins) {
    const bool lingers = entry->users == 0 && entry->references.count() > 1;
    if (waits_when_dropped && lingers && !entry->owner) drain_deferred_pins(*entry);
  }
  if (keeps_something && !uses.finished()) return defer(*this);
  delete this;
  if (is_observed()) tell_observers(&Observer::memory_changed, *own_device);
}

Ref<ExternalAllocation> ExternalTable::first_touching(Range range) const {
  for (;; sched_yield()) {
    const auto reading = lock_.read();
    ExternalAllocation* const entry = index_.at_or_after(range.begin);
    if (!entry || !entry->range.touches(range)) return {};
    if (entry->references.add_if_alive()) return Ref<ExternalAllocation>::adopt(entry);
  }
}

bool ExternalTable::insert(ExternalAllocation& entry) {
  const std::lock_guard lock(lock_);
  if (const ExternalAllocation* next = index_.at_or_after(entry.range.begin); next && next->range.touches(entry.range))
    return false;
  std::erase_if(unfinished_, [](const Unfinished& work) { return work.timeline->reached(work.tick); });
  for (const Unfinished& work : unfinished_) {
    if (!entry.is_shared_import() || !work.range.touches(entry.range) || work.timeline->failure.queue_lost()) continue;
    Use& use = entry.uses.of(*work.timeline);
    use.last = use.last_write = use.inherited = std::max(use.last, work.tick);
    entry.inherits = true;
  }
  index_.insert(entry);
  entry.table = this;
  return true;
}

void ExternalTable::erase(ExternalAllocation& entry) noexcept {
  std::unique_lock lock(lock_);
  index_.erase(entry);
  const bool noted = !entry.is_shared_import() || ignore_errors([&] {
    entry.uses.for_each([&](const Use& use) {
      if (!use.finished()) unfinished_.push_back({entry.range, use.timeline, use.last});
    });
  });
  lock.unlock();
  if (!noted) entry.uses.wait();
}

}  // namespace mfy
