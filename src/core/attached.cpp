#include "core/attached.hpp"

#include "core/checker/checker.hpp"
#include "core/deferred.hpp"
#include "core/device.hpp"
#include "core/observers.hpp"

namespace mfy {

Ref<Attached> Attached::create(Device& device, Memory memory, Size size) {
  auto* const made = new Attached;
  device.retain();
  made->device = &device;
  made->memory = memory;
  made->size = size;
  return Ref<Attached>::adopt(made);
}

Attached::~Attached() {
  if (twin) twin->twin_of = nullptr;
  if (noted) forget_notes(*this, waits_when_dropped || !owners.empty());
}

void Attached::hold_pins(Registrations covering, Range host_range) {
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

void Attached::add_owner(std::shared_ptr<void> owner) {
  const std::lock_guard guard(lock);
  owners.push_back(std::move(owner));
}

void Attached::drop() noexcept {
  const auto own_device = Ref<Device>::adopt(device);
  if (noted) checker::detach(*this);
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
  if (is_observed()) observe_memory(*own_device);
}

Ref<Attached> AttachedTable::first_touching(Range range) const {
  for (;; sched_yield()) {
    const auto reading = lock_.read();
    Attached* const entry = index_.at_or_after(range.begin);
    if (!entry || !entry->range.touches(range)) return {};
    if (entry->references.add_if_alive()) return Ref<Attached>::adopt(entry);
  }
}

bool AttachedTable::insert(Attached& entry) {
  const std::lock_guard lock(lock_);
  if (const Attached* next = index_.at_or_after(entry.range.begin); next && next->range.touches(entry.range))
    return false;
  std::erase_if(unfinished_, [](const Unfinished& work) { return work.timeline->reached(work.tick); });
  for (const Unfinished& work : unfinished_) {
    if (!entry.zero_copy || !work.range.touches(entry.range) || work.timeline->lost()) continue;
    Use& use = entry.uses.of(*work.timeline);
    use.last = use.last_write = use.inherited = std::max(use.last, work.tick);
    entry.inherits = true;
  }
  index_.insert(entry);
  entry.table = this;
  return true;
}

void AttachedTable::erase(Attached& entry) noexcept {
  std::unique_lock lock(lock_);
  index_.erase(entry);
  const bool noted = !entry.zero_copy || attempt([&] {
    entry.uses.for_each([&](const Use& use) {
      if (!use.finished()) unfinished_.push_back({entry.range, use.timeline, use.last});
    });
  });
  lock.unlock();
  if (!noted) entry.uses.wait();
}

}  // namespace mfy
