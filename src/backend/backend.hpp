// What a back end provides. It is thin: it trusts its arguments, decides nothing, and throws Failure when its driver
// surprises it. Sizes are never zero. Every object keeps alive what it needs of its driver.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/box.hpp"
#include "backend/description.hpp"
#include "backend/program.hpp"
#include "backend/storage.hpp"
#include "base/failure.hpp"
#include "base/os/address_space.hpp"

namespace mfy {

/// How hard a query that does not block may push the work along.
enum class Effort {
  peek,  // the library's own bookkeeping
  poll,  // the user's poll: repeated often enough, it must succeed
  push,  // a flush
};

/// A point in a queue. Safe from any thread. Queries and waits throw if the work before it failed.
class Fence {
 public:
  virtual ~Fence() = default;
  virtual bool done(Effort effort) = 0;
  virtual void wait() = 0;
  /// The work before it is known to be done, which can be before a driver has finished with the fence itself.
  virtual void wait_for_time() { wait(); }
  /// Both fences are timed, done and of one device.
  virtual std::chrono::nanoseconds since(const Fence& start) const = 0;
  virtual void* native() const { return nullptr; }
};

using HostWork = std::function<void()>;
/// Thrown by HostWork that has failed and has told the core. It is no failure of the queue.
struct SkipTheRest {};

/// An in-order queue. The core serialises the calls that add to it; start, flush and finish may come from any thread.
/// Whatever a command names stays alive until a later fence is done.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual void write(const std::byte* from, Place to, Size bytes) = 0;
  virtual void read(Place from, std::byte* to, Size bytes) = 0;
  /// One of the two may belong to a peer.
  virtual void copy(Place from, Place to, Size bytes) = 0;
  /// At least one end is a place. The defaults queue a plain copy for each row or piece.
  virtual void copy_box(CopyEnd from, CopyEnd to, const Box& box);
  /// `is_locked`: a host end lies in one registration. The pieces may run in any order.
  virtual void copy_pieces(CopyEnd from, CopyEnd to, const Pieces& pieces, bool is_locked);
  void copy_between(CopyEnd from, CopyEnd to, Size bytes);
  /// The pattern's size divides both the place's alignment and `bytes`.
  virtual void fill(Place to, Size bytes, std::span<const std::byte> pattern) = 0;
  /// The bytes are at the result once the queue has got this far. Needs Description::driver_maps.
  virtual std::byte* map(Place place, Size bytes, MapMode mode);
  virtual void unmap(Place place, std::byte* mapped);
  /// Needs Description::runs_host_work. If `work` throws SkipTheRest, a queue that can skips its later commands.
  virtual void call(HostWork work) = 0;
  /// The checker's own work, which counts as no command. Needs Description::checks.
  virtual void inspect(HostWork work) { call(std::move(work)); }
  virtual void launch(Program& program, const Grid& grid, std::span<const LaunchArgument> arguments);

  virtual std::shared_ptr<Fence> record_fence(bool timed) = 0;
  /// Holds later commands until `fence` is done. Returns false if this queue cannot wait for that kind of fence.
  virtual bool wait(const std::shared_ptr<Fence>& fence) = 0;
  /// The same for an event of the application's.
  virtual void wait_native(void* event);

  /// Follows every submission, so that the device starts promptly.
  virtual void start() {}
  virtual void flush() { start(); }
  /// Allocates nothing, since a call that has run out of memory waits here before it hands the user's memory back.
  virtual void finish() = 0;
  /// After a fault: waits, and returns whether it is certain that none of its commands will touch memory again.
  virtual bool has_stopped() noexcept {
    return ignore_errors([this] { finish(); });
  }
  virtual void* native() const { return nullptr; }
  /// Whether its fences may be used after the application has destroyed a queue that it lent.
  virtual bool fences_outlive_it() const { return true; }
};

struct LockResult {
  enum class Outcome {
    locked,
    declined,  // the system will not lock this; the memory works as pageable memory
    conflict,  // somebody else has locked a part of it
    failed,    // a smaller piece may succeed
  };
  Outcome outcome = Outcome::locked;
  Size device_address = 0;    // locked: where kernels find it, or 0
  const char* why = nullptr;  // otherwise: static text
};

/// Host addresses that the driver knows from somebody else.
struct ForeignRange {
  Range range;
  Size device_address = 0;
  bool is_device_memory = false;
};

/// One open device. Safe from any thread.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual const Description& description() const = 0;
  /// `alignment` is a power of two, at least the description's. Fails with out_of_memory when the driver is full.
  virtual std::unique_ptr<Storage> allocate(Memory memory, Size bytes, Size alignment) = 0;
  virtual std::shared_ptr<Queue> create_queue() = 0;
  /// A fence behind all the work that anybody in the process has given this driver. It may wait for that.
  virtual std::shared_ptr<Fence> fence_all_work();
  /// Whether this device's queues can copy to and from `other`'s storage.
  virtual bool reaches(Backend& /*other*/) { return false; }

  /// The range shares no byte with one that is locked through this pin domain. The defaults use mlock.
  virtual LockResult lock(Range range, PageKind pages);
  virtual void unlock(Range range) noexcept;
  /// A foreign range that holds the start of `range`, or a later one if the driver can tell. It may stick out.
  virtual std::optional<ForeignRange> find_foreign(Range range);
  /// ImportMethod::wrapped. Once the result is destroyed, the driver has let go of the memory.
  virtual std::unique_ptr<Storage> wrap(Range home, bool read_only);

  virtual std::unique_ptr<Program> build(const KernelSource& source);

  /// The application's objects are checked here, since only the driver knows them, and are never destroyed.
  virtual std::shared_ptr<Queue> adopt_queue(void* queue);
  /// Zero bytes: up to the end of the application's allocation.
  virtual std::unique_ptr<Storage> adopt_memory(void* handle, Size bytes);
  virtual NativeDevice native() const { return {}; }
  /// A new driver object for a part of `storage`, which the caller releases.
  virtual void* native_slice(Place place, Size bytes);
};

/// One kind of back end.
class Driver {
 public:
  virtual ~Driver() = default;
  /// Starts the driver and lists its devices, best first; called once. Fails with what to do if there are none.
  virtual std::vector<Description> start() = 0;
  /// Whether the machine seems to have a card for this driver, whether or not that has started.
  virtual bool suspects_card() const { return false; }
  virtual std::shared_ptr<Backend> open(Size index) = 0;
  /// A device in the application's own context.
  virtual std::shared_ptr<Backend> adopt(NativeDevice device);
};

}  // namespace mfy
