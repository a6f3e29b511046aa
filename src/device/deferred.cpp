#include "device/deferred.hpp"

#include "base/os/process.hpp"
#include "device/background_work.hpp"
#include "device/call_guard.hpp"
#include "device/device.hpp"
#include "device/external_allocation.hpp"

#include <map>

namespace mfy {
namespace {

constexpr Size first_due = 16;

struct Deferred {
  std::mutex mutex;  // guards the three lists, and the uses of the entries
  /// A drop needs no memory, so it only links its entry here.
  ExternalAllocation* unfiled = nullptr;
  /// Each under one of its unfinished ticks. So collecting looks at the first few of each stream, and not at a backlog.
  std::multimap<std::pair<Timeline*, Tick>, ExternalAllocation*> filed;
  std::vector<std::pair<void (*)(void*), void*>> postponed;
  std::atomic<Size> count{0};  // of all three
  std::atomic<Size> due{first_due};
  std::atomic<Size> collecting{0};  // threads, which may hold entries that they have taken off the lists
};

using Ticks = std::vector<std::pair<Timeline*, Tick>>;

template <class Test>
Ticks ticks_where(Deferred& list, Test wanted) {
  Ticks ticks;
  const std::lock_guard lock(list.mutex);
  const auto add = [&](ExternalAllocation& entry) {
    if (wanted(entry)) entry.uses.for_each([&](const Use& use) { ticks.emplace_back(use.timeline, use.last); });
  };
  for (ExternalAllocation* entry = list.unfiled; entry; entry = entry->next_deferred) add(*entry);
  for (const auto& [tick, entry] : list.filed) add(*entry);
  return ticks;
}

/// Waits for the work of the entries that `wanted` picks, and collects. Returns whether there were any.
template <class Test>
bool drain_where(Test wanted) {
  const Ticks ticks = ticks_where(per_process<Deferred>(), wanted);
  for (const auto& [timeline, tick] : ticks) {
    if (waits_by_polling()) ignore_errors([&] { timeline->wait(tick); });
    check_interrupt();
    timeline->wait_ignoring_errors(tick);
  }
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

/// Null if all its work is done.
const Use* unfinished_use_of(ExternalAllocation& entry) {
  const Use* found = nullptr;
  entry.uses.for_each([&](const Use& use) {
    if (!use.finished() && (!found || found->timeline->is_for_all_work())) found = &use;
  });
  return found;
}

/// Asks the drivers about the oldest ticks. Each entry that is returned comes with a reference to its device.
ExternalAllocation* take_finished(Deferred& list) noexcept {
  ExternalAllocation* finished = nullptr;
  const auto take = [&](ExternalAllocation& entry) {
    entry.next_deferred = std::exchange(finished, &entry);
    --list.count;
    entry.device->retain();
    --entry.device->deferred_count;
  };
  std::unique_lock lock(list.mutex);
  for (ExternalAllocation** link = &list.unfiled; *link;) {
    ExternalAllocation& entry = **link;
    const Use* const use = unfinished_use_of(entry);
    if (use && !ignore_errors([&] { list.filed.emplace(std::pair(use->timeline, use->last), &entry); })) {
      link = &entry.next_deferred;
      continue;
    }
    *link = entry.next_deferred;
    if (!use) take(entry);
  }
  for (bool has_refiled = true; std::exchange(has_refiled, false);) {
    for (auto next = list.filed.begin(); next != list.filed.end();) {
      const auto [timeline, tick] = next->first;
      if (!timeline->reached(tick)) {
        lock.unlock();
        const bool is_done = timeline->peek(tick);
        lock.lock();
        next = list.filed.lower_bound({timeline, is_done ? Tick::none : Tick::never});
        continue;
      }
      auto node = list.filed.extract(next++);
      if (const Use* const use = unfinished_use_of(*node.mapped())) {
        node.key() = {use->timeline, use->last};
        list.filed.insert(std::move(node));
        has_refiled = true;
      } else {
        take(*node.mapped());
      }
    }
  }
  return finished;
}

}  // namespace

void defer(ExternalAllocation& dropped) noexcept {
  count_as_pending(dropped, true);
  auto& list = per_process<Deferred>();
  const std::lock_guard lock(list.mutex);
  ++dropped.device->deferred_count;
  dropped.next_deferred = std::exchange(list.unfiled, &dropped);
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
  const Uninterruptible scope;
  ignore_errors(
      [&] { drain_where([&](const ExternalAllocation& entry) { return std::ranges::any_of(entry.pins, is_it); }); });
}

}  // namespace mfy
