#include "device/deferred.hpp"

#include "base/os/process.hpp"
#include "device/background_work.hpp"
#include "device/call_guard.hpp"
#include "device/device.hpp"
#include "device/external_allocation.hpp"

namespace mfy {
namespace {

constexpr Size first_due = 16;

struct Deferred {
  std::mutex mutex;  // guards the two lists, and the uses of the entries
  ExternalAllocation* first = nullptr;
  std::vector<std::pair<void (*)(void*), void*>> postponed;
  std::atomic<Size> count{0};  // of both
  std::atomic<Size> due{first_due};
  std::atomic<Size> collecting{0};  // threads, which may hold entries that they have taken off the lists
};

using Ticks = std::vector<std::pair<Timeline*, Tick>>;

template <class Test>
Ticks ticks_where(Deferred& list, Test wanted) {
  Ticks ticks;
  const std::lock_guard lock(list.mutex);
  for (ExternalAllocation* entry = list.first; entry; entry = entry->next_deferred) {
    if (wanted(*entry)) entry->uses.for_each([&](const Use& use) { ticks.emplace_back(use.timeline, use.last); });
  }
  return ticks;
}

/// Waits for the work of the entries that `wanted` picks, and collects. Returns whether there were any.
template <class Test>
bool drain_where(Test wanted) {
  const Ticks ticks = ticks_where(per_process<Deferred>(), wanted);
  for (const auto& entry : ticks) entry.first->wait_ignoring_errors(entry.second);
  collect_deferred();
  return !ticks.empty();
}

/// Counts an entry's twin as pending instead of live, or back. Registrations count themselves.
void count_as_pending(ExternalAllocation& entry, bool pending) {
  if (!entry.twin) return;
  std::atomic<Size>& deferred = entry.device->allocator().budget(Memory::device)->deferred;
  const Size bytes = static_cast<const Block&>(*entry.twin).extent;
  pending ? deferred += bytes : deferred -= bytes;
}

/// Each entry that is returned comes with a reference to its device.
ExternalAllocation* take_finished(Deferred& list) {
  ExternalAllocation* finished = nullptr;
  const std::lock_guard lock(list.mutex);
  for (ExternalAllocation** link = &list.first; *link;) {
    ExternalAllocation& entry = **link;
    if (!entry.uses.finished()) {
      link = &entry.next_deferred;
      continue;
    }
    *link = std::exchange(entry.next_deferred, finished);
    finished = &entry;
    --list.count;
    entry.device->retain();
    --entry.device->deferred_count;
  }
  return finished;
}

}  // namespace

void defer(ExternalAllocation& dropped) noexcept {
  count_as_pending(dropped, true);
  auto& list = per_process<Deferred>();
  const std::lock_guard lock(list.mutex);
  ++dropped.device->deferred_count;
  dropped.next_deferred = std::exchange(list.first, &dropped);
  ++list.count;
}

bool postpone(void (*release)(void*), void* handle) noexcept {
  return ignore_errors([&] {
    auto& list = per_process<Deferred>();
    const std::lock_guard lock(list.mutex);
    list.postponed.emplace_back(release, handle);
    ++list.count;
  });
}

void collect_deferred() noexcept {
  auto& list = per_process<Deferred>();
  if (list.count.load(std::memory_order_acquire) == 0 || is_exiting()) return;
  ++list.collecting;
  ignore_errors([&] {
    for (const auto& [timeline, tick] : ticks_where(list, [](const ExternalAllocation&) { return true; }))
      timeline->peek(tick);
  });
  for (ExternalAllocation* entry = take_finished(list); entry;) {
    const auto device = Ref<Device>::adopt(entry->device);
    count_as_pending(*entry, false);
    delete std::exchange(entry, entry->next_deferred);
  }
  std::unique_lock lock(list.mutex);
  const auto postponed = std::exchange(list.postponed, {});
  list.count -= postponed.size();
  list.due = 2 * list.count + first_due;
  lock.unlock();
  for (const auto& [release, handle] : postponed) release(handle);
  --list.collecting;
}

bool is_being_collected() noexcept { return per_process<Deferred>().collecting != 0; }

void collect_deferred_if_due() noexcept {
  auto& list = per_process<Deferred>();
  if (list.count.load(std::memory_order_relaxed) >= list.due.load(std::memory_order_relaxed)) collect_deferred();
}

bool drain_deferred_memory(Device& device) {
  const bool had_requests = BackgroundWork::drain_abandoned(device);
  const auto has_memory = [&](const ExternalAllocation& entry) {
    return entry.device == &device && (entry.twin || !entry.pins.empty());
  };
  return drain_where(has_memory) || had_requests;
}

void drain_deferred_pins(const Registration& registration) noexcept {
  const auto is_it = [&](const Ref<Registration>& pin) { return pin.get() == &registration; };
  ignore_errors(
      [&] { drain_where([&](const ExternalAllocation& entry) { return std::ranges::any_of(entry.pins, is_it); }); });
}

}  // namespace mfy
