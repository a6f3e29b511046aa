// One entry of a pin registry, and how a range of the user's memory becomes one.
#pragma once

#include "backend/backend.hpp"
#include "core/allocation.hpp"
#include "core/budget.hpp"
#include "core/owner.hpp"

namespace mfy {

/// A range that was locked in one go. It stays whole until its last reference has gone.
struct Registration {
  /// What the driver knows as one registration. A copy must not cross its edges.
  struct Piece {
    Range range;
    Size device_address = 0;
  };

  Registration() = default;
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() { unlock(); }

  void retain() noexcept { (allocation ? allocation->references : references).add(); }
  bool retain_if_alive() noexcept { return (allocation ? allocation->references : references).add_if_alive(); }
  void release() noexcept;

  Piece piece_at(Size address) const {
    if (!has_seams) return {range, device_address};
    return *std::partition_point(pieces.begin(), pieces.end(), [=](const Piece& p) { return p.range.end <= address; });
  }
  /// Undoes the locks that are ours. Safe to repeat.
  void unlock() noexcept;

  // What a lookup reads comes first.
  Range range;
  Size device_address = 0;
  const char* why_unlocked = nullptr;
  std::atomic<std::uint32_t> users{0};  // the user's handles
  bool foreign = false;
  bool read_only = false;
  bool has_seams = false;

  RefCount references;
  Allocation* allocation = nullptr;  // one of our pinned allocations: its references are this entry's
  PinRegistry* registry = nullptr;
  std::shared_ptr<Owner> owner;
  std::shared_ptr<Backend> backend;  // a registration must be undone in the context that made it
  std::vector<Piece> pieces;         // those that are ours to unlock
  Charge charge;
};

/// Locks a leading part of `range`, in pieces if it is huge or the driver demands it. It stops short where somebody
/// else's lock begins. If the system declines, the result says why. If the driver fails, nothing stays locked.
std::unique_ptr<Registration> lock_leading_part(const std::shared_ptr<Backend>& backend, Range range, bool read_only);

}  // namespace mfy
