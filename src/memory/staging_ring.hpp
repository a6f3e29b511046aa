// A device's staging slots: a bounded amount of pinned memory that pageable copies pass through.
#pragma once

#include <list>

#include "backend/backend.hpp"
#include "memory/budget.hpp"
#include "sync/timeline.hpp"

namespace mfy {

/// A slot in flight belongs to the stream that uses it, and a stream only ever waits for slots of its own. So a stalled
/// stream can use up slots but never makes another wait.
class Staging {
  struct Slot {
    Charge charge;
    std::unique_ptr<Storage> storage;
    Timeline* timeline = nullptr;
    Tick tick = Tick::none;  // the last operation that uses it
    Size used = 0;           // bytes that such operations may still touch
    bool leased = false;

    bool finished() const { return !timeline || timeline->reached(tick); }
  };

 public:
  /// One slot is filled while the others are in flight.
  static constexpr Size slots_in_ring = 4;

  /// Room in a slot, the holder's alone.
  class Lease {
   public:
    Lease() = default;
    Lease(Lease&& other) noexcept { *this = std::move(other); }
    Lease& operator=(Lease&& other) noexcept;
    ~Lease();

    explicit operator bool() const { return slot_ != nullptr; }
    std::byte* data() const { return slot_->storage->host + offset_; }
    Size size() const { return size_; }
    /// Operation `tick` of the holder's stream uses this room.
    void used_by(Tick tick) { tick_ = tick; }

   private:
    friend class Staging;
    Staging* staging_ = nullptr;
    Slot* slot_ = nullptr;
    Size offset_ = 0;
    Size size_ = 0;
    Tick tick_ = Tick::none;
  };

  Staging(Backend& backend, std::shared_ptr<Budget> budget) : backend_(backend), budget_(std::move(budget)) {}

  /// Room for `bytes`, or as much as a slot holds; empty if there is none. With `may_wait` it waits for the stream's
  /// own oldest slot rather than go without.
  Lease acquire(Timeline& timeline, Size bytes, bool may_wait);

  void set_limit(Size bytes) { limit_ = bytes; }
  Size limit() const { return limit_; }
  bool over_limit() const { return bytes_.load(std::memory_order_relaxed) > limit_.load(std::memory_order_relaxed); }
  /// Gives the driver the slots that no work uses.
  void release_idle();
  /// Asks the driver about the work on slots in flight, or waits for it.
  void poll_completions(bool wait) { poll_completions_of(nullptr, wait); }
  Spare spare();

 private:
  Size slot_bytes() const;
  Lease lease(Slot& slot, Timeline& timeline, Size offset, Size bytes);
  Lease append(Timeline& timeline, Size bytes);
  Lease reuse_finished(Timeline& timeline, Size bytes);
  Lease grow(Timeline& timeline, Size bytes);
  Lease wait_for_own(Timeline& timeline, Size bytes);
  void poll_completions_of(const Timeline* only, bool wait);

  Backend& backend_;
  const std::shared_ptr<Budget> budget_;
  std::atomic<Size> limit_{0};
  std::mutex mutex_;            // guards the slots and bytes_; never held across a driver call or a wait
  std::list<Slot> slots_;       // most recently used first, as that one is still in the cache
  std::atomic<Size> bytes_{0};  // with slots being allocated
};

}  // namespace mfy
