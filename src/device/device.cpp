#include "device/device.hpp"

#include "base/cpu/cpu_copy.hpp"
#include "base/cpu/thread_pool.hpp"
#include "base/settings.hpp"
#include "device/deferred.hpp"
#include "memory/snapshot_memory.hpp"

#include <bit>

namespace mfy {
namespace {

// Finished queues are kept for later streams, as making one can take milliseconds.
constexpr Size spare_queues = 4;

struct OpenDevices {
  std::mutex mutex;  // guards the list, and a device's count of references rising from zero or falling to it
  std::vector<std::pair<DeviceId, Device*>> list;

  Device* find(const DeviceId& id) const {
    const auto found = std::find_if(list.begin(), list.end(), [&](const auto& entry) { return entry.first == id; });
    return found == list.end() ? nullptr : found->second;
  }
};

}  // namespace

Device::Device(std::shared_ptr<Backend> backend)
    : backend_(std::move(backend)),
      description_(backend_->description()),
      pins_(PinRegistry::of(description_.pin_domain)),
      exports_(backend_),
      allocator_(*this, *this, *backend_) {
  tell_observers(&Observer::device_opened, description_);
}

Device::~Device() { tell_observers(&Observer::device_closed, description_); }

Ref<Device> Device::open(const DeviceId& wanted) {
  Driver& driver = started_driver(wanted.api);
  auto& devices = per_process<OpenDevices>();
  {
    const std::lock_guard lock(devices.mutex);
    for (const auto& [id, device] : devices.list) {
      const bool has_context =
          wanted.adopted.context && id.api == wanted.api && device->backend_->native() == wanted.adopted;
      if (id == wanted || has_context) return Ref(*device);
    }
  }
  // Outside the lock: a driver may take a second to make a context.
  tell_observers(&Observer::start);
  set_thread_limit(Workers::cpu, count_setting("MEMFERRY_THREADS").value_or(0));
  set_thread_limit(Workers::io, count_setting("MEMFERRY_IO_THREADS").value_or(0));
  streaming_from = size_setting("MEMFERRY_STREAMING_FROM").value_or(default_streaming_from);
  auto backend = wanted.adopted.context ? driver.adopt(wanted.adopted) : driver.open(wanted.index);
  if (wanted.adopted.context && wanted.adopted != backend->native()) return open({wanted.api, 0, backend->native()});
  auto fresh = Ref<Device>::adopt(new Device(std::move(backend)));
  const std::lock_guard lock(devices.mutex);
  if (Device* first = devices.find(wanted)) return Ref(*first);
  devices.list.emplace_back(wanted, fresh.get());
  return fresh;
}

void Device::release_last() noexcept {
  std::unique_lock arenas(allocator_);
  const bool has_blocks = allocator_.watch_live_blocks();
  arenas.unlock();
  if (!has_blocks || deferred_count != 0) {
    reap_timelines(true);
    exports_.wait();
    collect_deferred();  // which may drop the last blocks
    ignore_errors([this] { allocator_.trim(); });
  }

  auto& devices = per_process<OpenDevices>();
  std::unique_lock table(devices.mutex);
  arenas.lock();
  if (references_.remove_unless_last()) return;
  const bool stays_open = allocator_.watch_live_blocks();
  // What is still unfinished is on other devices' streams, or on one that was opened meanwhile. A drop never waits for
  // those.
  if (deferred_count != 0 || (!stays_open && (allocator_.has_pending_blocks() || has_timelines_))) {
    arenas.unlock();
    table.unlock();
    postpone([](void* device) { static_cast<Device*>(device)->release(); }, this);
    return;
  }
  if (!references_.remove() || stays_open) return;
  std::erase_if(devices.list, [this](const auto& entry) { return entry.second == this; });
  arenas.unlock();
  table.unlock();
  delete this;
}

void Device::collect() {
  collect_deferred();
  allocator_.collect();
}

void Device::trim() {
  reap_timelines(false);
  exports_.wait();
  collect_deferred();
  allocator_.trim();
  SnapshotMemory::trim();
  tell_observers(&Observer::memory_changed, *this);
}

Timeline& Device::open_timeline(std::shared_ptr<Queue> adopted) {
  std::unique_lock lock(timelines_mutex_);
  // A long list is looked at only each time that it has doubled.
  const bool looks_at_closed = closed_.size() <= 2 * spare_queues || closed_.size() >= reap_at_;
  lock.unlock();
  if (looks_at_closed) reap_timelines(false);
  lock.lock();
  Timeline* timeline = nullptr;
  closed_.reserve(std::bit_ceil(open_count_ + closed_.size() + reaping_ + 1));
  if (!adopted && looks_at_closed) {
    const auto spare = std::find_if(closed_.begin(), closed_.end(), [](Timeline* closed) { return closed->reopen(); });
    if (spare != closed_.end()) {
      timeline = *spare;
      closed_.erase(spare);
    }
  }
  if (!timeline) {
    const bool is_adopted = adopted != nullptr;
    timeline = &Timeline::open(*this, is_adopted ? std::move(adopted) : backend_->create_queue(), is_adopted,
                               description_.runs_late);
  }
  count_open(*timeline, true);
  has_timelines_ = true;
  return *timeline;
}

void Device::count_open(Timeline& timeline, bool is_open) noexcept {
  is_open ? ++open_count_ : --open_count_;
  open_addresses_ += is_open ? address_of(&timeline) : 0 - address_of(&timeline);
  sole_timeline_ = open_count_ == 1 ? reinterpret_cast<const Timeline*>(pointer_at(open_addresses_)) : nullptr;
}

void Device::close_timeline(Timeline& timeline) noexcept {
  timeline.close();
  const std::lock_guard lock(timelines_mutex_);
  count_open(timeline, false);
  closed_.push_back(&timeline);
}

void Device::reap_timelines(bool wait) noexcept {
  std::vector<Timeline*> closed;
  std::unique_lock lock(timelines_mutex_);
  if (!ignore_errors([&] { closed = closed_; })) return;
  closed_.clear();
  reaping_ += closed.size();
  lock.unlock();

  Size kept = 0;
  for (Timeline*& timeline : closed) {
    const Tick last = timeline->submitted();
    if (wait) timeline->wait_ignoring_errors(last);
    if (wait) tell_observers(&Observer::drained, *timeline);
    const bool finished = timeline->peek(last) && (!timeline->failure.has_failed_before(last) || timeline->events == 0);
    const bool is_spare = finished && timeline->idle() && !timeline->failure.failed() && kept++ < spare_queues;
    if (wait || (finished && !is_spare)) std::exchange(timeline, nullptr)->recycle();
  }

  lock.lock();
  reaping_ -= closed.size();
  std::copy_if(closed.begin(), closed.end(), std::back_inserter(closed_), [](Timeline* left) { return left; });
  reap_at_ = 2 * closed_.size();
  has_timelines_ = open_count_ != 0 || !closed_.empty() || reaping_ != 0;
}

std::array<RouteTotals, route_count> Device::route_totals() const {
  std::array<RouteTotals, route_count> totals{};
  for (const RouteCounts& counts : route_counts_) counts.add_to(totals);
  return totals;
}

}  // namespace mfy
