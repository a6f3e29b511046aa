// A stream: puts operations on a timeline, and keeps the allocations that they use safe.
#pragma once

#include <span>

#include "base/os/trace_file.hpp"
#include "device/background_work.hpp"
#include "device/device.hpp"

namespace mfy {

/// How an operation uses an allocation.
struct Access {
  Allocation* allocation = nullptr;  // null: nothing to track
  bool writes = false;
  Range host_written{};  // the host memory that it writes, if any
  bool native = false;   // the application goes on to use it on this stream
};
using Accesses = std::span<const Access>;

/// Fails if a command may not write the slice, also where it is borrowed from memory that is known to be read-only.
inline void check_writable(const Slice& slice) {
  const Allocation& whole = *slice.allocation;
  whole.check_access(true);
  if (whole.memory == Memory::borrowed) whole.device->pins().check_writable(Range::of(slice.host(), slice.size));
}

inline void check_access(const Slice& slice, bool writes) {
  writes ? check_writable(slice) : slice.allocation->check_access(false);
}

/// For every command that may write the slice. It is told before the command is queued.
inline void note_write(const Slice& slice) {
  if (ImportState* const import = import_state_of(slice)) import->note_write(ImportState::run_of(slice));
}

inline void note_lending(const Slice& slice) {
  if (ImportState* const import = import_state_of(slice)) import->note_lending();
}

/// The access of an operation that writes `slice`.
inline Access writing(Slice slice) {
  std::byte* const host = slice.host_address();
  const bool users_memory = slice.is_host_memory() || slice.allocation->is_shared_import();
  return {slice.allocation, true, users_memory ? Range::of(host, slice.size) : Range{}};
}

class Event : public Counted<Event> {
 public:
  Event(Device& on, Timeline& of) : device(on), timeline(&of) { ++of.events; }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { --timeline->events; }

  bool ready();
  void wait();
  bool wait_for(std::chrono::nanoseconds timeout);
  /// Waits for both.
  std::chrono::nanoseconds since(Event& start);

  const Ref<Device> device;
  Timeline* const timeline;
  TickFence point;
  bool timed = false;
  HostWrites host_writes;
  Snapshot snapshot;
};

class Stream : public Counted<Stream> {
 public:
  /// One for the user. These are numbered from 1, for reports.
  static Ref<Stream> create(Device& device, std::shared_ptr<Queue> adopted = nullptr);

  explicit Stream(Device& device, std::shared_ptr<Queue> adopted = nullptr);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  /// Waits only for abandoned work. Queued work still runs.
  ~Stream();

  Device& device() const { return *device_; }
  Timeline& timeline() const { return timeline_; }
  RouteCounts& counts() const { return counts_; }
  /// "stream 2 of sim:0"
  std::string name() const;
  Track& track();

  /// Queues one operation: `enqueue(queue, tick)` runs once the accesses are ordered and recorded.
  template <class Enqueue>
  void submit(Accesses accesses, Enqueue&& enqueue, Start when = Start::now) {
    order_after_previous_owners(accesses);
    std::unique_lock exclusive(device_->ordering_mutex(), std::defer_lock);
    if (device_->description().exclusive_queues) {
      exclusive.lock();
      order_after_other_streams(accesses);
    }
    timeline_.submit(
        [&](Queue& queue, Tick tick) {
          record_use(accesses, tick);
          enqueue(queue, tick);
        },
        when);
    if (exclusive) forget_other_streams(accesses);
  }

  /// Queues CPU work, whose failure sticks to the stream. Needs Description::runs_host_work.
  template <class Work>
  void submit_host_work(Accesses accesses, Work work) {
    submit(accesses, [&](Queue& queue, Tick tick) {
      queue.call([&timeline = timeline_, tick, work = std::move(work)] { timeline.failure.run_as(tick, work); });
    });
  }

  /// Whether the CPU may make these accesses now, as the stream's next operation.
  bool try_host_access(Accesses accesses) {
    order_after_previous_owners(accesses);
    return timeline_.idle();
  }
  /// Waits until it may.
  void wait_for_host_access(Accesses accesses) {
    if (try_host_access(accesses)) return;
    timeline_.await_earlier_work();
    timeline_.drain();
  }

  Ref<Event> record(bool timed);
  void wait(Event& event);
  /// Orders later work after that of all streams which a read of the allocation must wait for, or one who `writes`.
  void wait(Allocation& allocation, bool writes);
  void sync();
  bool sync_for(std::chrono::nanoseconds timeout);
  void detach();

  /// Keeps the application's queue alive until our last work on it is done.
  void set_owner(std::shared_ptr<Owner> owner);

  std::atomic<Size> open_mappings{0};
  AbandonedWork abandoned;  // of Requests that were started here; a sync waits for it
  /// Only a queue of the scheduler's has this. One thread submits all its steps, so that its transfers, which are
  /// planned long before they run, need only one workspace between them.
  struct SharedWorkspace {
    SpinLock lock;  // guards the pointer
    std::weak_ptr<const Ref<Allocation>> memory;
  };
  std::optional<SharedWorkspace> shared_workspace;

 private:
  void order_after_previous_owners(Accesses accesses) {
    for (const Access& access : accesses) {
      if (access.allocation && access.allocation->inherits.load(std::memory_order_relaxed))
        access.allocation->order_after_previous_owner(timeline_);
    }
  }
  /// `wait()` says whether the stream's own work is done. The abandoned work is waited for too, even if that throws.
  template <class Wait>
  bool with_abandoned_work(Clock::time_point deadline, const Wait& wait);
  bool is_exclusive(const Access& access) const;
  void order_after_other_streams(Accesses accesses);
  void forget_other_streams(Accesses accesses);
  void record_use(Accesses accesses, Tick tick);

  const Ref<Device> device_;
  Timeline& timeline_;
  RouteCounts& counts_;
  Ref<ExternalAllocation> owner_;
  Size number_ = 0;
  Track track_;
};

}  // namespace mfy
