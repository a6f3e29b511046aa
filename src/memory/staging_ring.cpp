#include "memory/staging_ring.hpp"

namespace mfy {
namespace {

constexpr Size room_alignment = 256;

}  // namespace

Staging::Lease& Staging::Lease::operator=(Lease&& other) noexcept {
  std::swap(staging_, other.staging_);
  std::swap(slot_, other.slot_);
  std::swap(offset_, other.offset_);
  std::swap(size_, other.size_);
  std::swap(tick_, other.tick_);
  return *this;
}

Staging::Lease::~Lease() {
  if (!slot_) return;
  const std::lock_guard lock(staging_->mutex_);
  slot_->leased = false;
  if (tick_ == Tick::none) return;
  slot_->tick = tick_;
  slot_->used = round_up(offset_ + size_, room_alignment);
}

Size Staging::slot_bytes() const {
  // Room for two rings, so that one stalled stream leaves some for the others, and for the user's own pinned memory.
  const Size room = std::min(limit_.load(), budget_->limit.load() / 2);
  if (room < page_size()) return 0;
  return std::clamp(round_down(room / (2 * slots_in_ring), page_size()), page_size(),
                    round_down(backend_.description().slot_bytes, page_size()));
}

/// Needs the mutex.
Staging::Lease Staging::lease(Slot& slot, Timeline& timeline, Size offset, Size bytes) {
  if (slot.timeline != &timeline) slot.tick = Tick::none;
  slot.timeline = &timeline;
  slot.leased = true;
  Lease room;
  room.staging_ = this;
  room.slot_ = &slot;
  room.offset_ = offset;
  room.size_ = std::min(bytes, slot.storage->size - offset);
  return room;
}

Staging::Lease Staging::append(Timeline& timeline, Size bytes) {
  const std::lock_guard lock(mutex_);
  for (Slot& slot : slots_) {
    if (!slot.leased && slot.timeline == &timeline && !slot.finished() && fits(slot.used, bytes, slot.storage->size)) {
      return lease(slot, timeline, slot.used, bytes);
    }
  }
  return {};
}

Staging::Lease Staging::reuse_finished(Timeline& timeline, Size bytes) {
  const std::lock_guard lock(mutex_);
  const auto free = std::find_if(slots_.begin(), slots_.end(), [](const Slot& s) { return !s.leased && s.finished(); });
  if (free == slots_.end()) return {};
  slots_.splice(slots_.begin(), slots_, free);
  return lease(*free, timeline, 0, bytes);
}

Staging::Lease Staging::grow(Timeline& timeline, Size bytes) {
  const Size size = slot_bytes();
  std::list<Slot> fresh(1);
  Slot& slot = fresh.front();
  {
    const std::lock_guard lock(mutex_);
    const auto own =
        std::count_if(slots_.begin(), slots_.end(), [&](const Slot& s) { return s.timeline == &timeline; });
    if (size == 0 || static_cast<Size>(own) >= slots_in_ring || !fits(bytes_, size, limit_)) return {};
    bytes_ += size;
  }
  slot.charge = Charge(budget_, size);
  const bool granted =
      slot.charge && ignore_errors([&] { slot.storage = backend_.allocate(Memory::pinned, size, page_size()); });
  const std::lock_guard lock(mutex_);
  if (!granted) {
    bytes_ -= size;
    return {};
  }
  slot.charge.confirm();
  ++budget_->driver_allocations;
  slots_.splice(slots_.begin(), fresh);
  return lease(slot, timeline, 0, bytes);
}

Staging::Lease Staging::wait_for_own(Timeline& timeline, Size bytes) {
  std::unique_lock lock(mutex_);
  Slot* oldest = nullptr;
  for (Slot& slot : slots_) {
    if (!slot.leased && slot.timeline == &timeline && (!oldest || slot.tick < oldest->tick)) oldest = &slot;
  }
  if (!oldest) return {};
  Lease room = lease(*oldest, timeline, 0, bytes);
  const Tick tick = oldest->tick;
  lock.unlock();
  timeline.wait(tick);
  return room;
}

Staging::Lease Staging::acquire(Timeline& timeline, Size bytes, bool may_wait) {
  if (Lease room = append(timeline, bytes)) return room;
  // This also records an event after the slot just filled, so that a later wait for it does not wait for more.
  poll_completions_of(&timeline, false);
  if (Lease room = reuse_finished(timeline, bytes)) return room;
  if (Lease room = grow(timeline, bytes)) return room;
  if (!may_wait) return {};
  if (Lease room = wait_for_own(timeline, bytes)) return room;
  poll_completions(false);
  return reuse_finished(timeline, bytes);
}

void Staging::poll_completions_of(const Timeline* only, bool wait) {
  std::vector<std::pair<Timeline*, Tick>> ticks;
  {
    const std::lock_guard lock(mutex_);
    for (const Slot& slot : slots_) {
      if (!slot.finished() && (!only || slot.timeline == only)) ticks.emplace_back(slot.timeline, slot.tick);
    }
  }
  for (const auto& entry : ticks) {
    if (wait) ignore_errors([&] { entry.first->wait(entry.second); });
    entry.first->peek(entry.second);
  }
}

void Staging::release_idle() {
  std::list<Slot> released;  // freed after the lock
  const std::lock_guard lock(mutex_);
  for (auto next = slots_.begin(); next != slots_.end();) {
    const auto slot = next++;
    if (slot->leased || !slot->finished()) continue;
    bytes_ -= slot->storage->size;
    released.splice(released.end(), slots_, slot);
  }
}

Spare Staging::spare() {
  Spare total;
  const std::lock_guard lock(mutex_);
  for (const Slot& slot : slots_)
    (slot.leased || !slot.finished() ? total.pending : total.cached) += slot.storage->size;
  return total;
}

}  // namespace mfy
