// One transfer's way through the staging slots: the CPU works on one while the device works on the others.
#pragma once

#include <functional>

#include "device/stream.hpp"

namespace mfy {

/// Host memory for one step of a transfer: room in a staging slot or, if no slot can be had, a few pageable pages.
class Room {
 public:
  Room(Timeline& timeline, Staging::Lease lease, Size bytes);
  Room(Room&&) noexcept = default;
  Room& operator=(Room&&) = delete;
  /// Waits for the work on pageable room.
  ~Room();

  bool is_slot() const { return static_cast<bool>(lease_); }
  std::byte* data() const { return is_slot() ? lease_.data() : pages_->data(); }
  Size size() const { return size_; }
  Tick tick() const { return tick_; }
  /// Operation `tick` of the stream uses this room.
  void used_by(Tick tick) {
    tick_ = tick;
    lease_.used_by(tick);
  }

 private:
  Timeline& timeline_;
  Staging::Lease lease_;
  std::unique_ptr<Pages> pages_;
  Size size_;
  Tick tick_ = Tick::none;
};

class Ring {
 public:
  /// A room holds at least this much, or all that was asked for.
  static constexpr Size least_room = 4 * kib;

  explicit Ring(Stream& stream) : timeline_(stream.timeline()), staging_(stream.device().allocator().staging()) {}

  /// The size of step that lets a transfer of `bytes` overlap its two halves.
  static Size step_for(Size bytes);

  /// Room for `bytes` or fewer. It may wait for this stream's own work, never for another's.
  Room take(Size bytes);
  /// Has `consume` called with the room's bytes once the device has written them: in order, in take or finish.
  void when_written(Room room, std::function<void(std::byte*)> consume);
  void finish();

 private:
  void consume_oldest();

  Timeline& timeline_;
  Staging& staging_;
  std::vector<std::pair<std::unique_ptr<Room>, std::function<void(std::byte*)>>> arriving_;
};

}  // namespace mfy
