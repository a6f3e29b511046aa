// Options and answers for pinning your own memory.
#pragma once

#include <memferry/c/pin.h>

#include <cstddef>
#include <memory>
#include <string_view>

namespace memferry {

struct PinOptions {
  bool require_locked = false;  ///< Throw `unsupported` rather than go unlocked.
  /// You have pinned it yourself. It is entered while the Buffer lives, and neither locked nor unlocked.
  bool foreign = false;
  /// Keeps the memory alive, so that the last drop need not wait for queued work. It is released on one of your threads
  /// inside a memferry call, at the latest by the sync or trim after the last use and drop.
  std::shared_ptr<const void> owner{};
};

struct PinInfo {
  void* base = nullptr;  ///< Of the registration or the pinned allocation.
  std::size_t size = 0;
  std::uint64_t device_address = 0;  ///< Where a kernel finds the address that was asked about; 0 if nowhere.
  std::size_t users = 0;             ///< Pins and allocations that have a handle.
  bool foreign = false;              ///< Somebody else pinned it.
  bool locked = false;
  bool read_only = false;
  std::string_view why_unlocked{};  ///< Static text.
};

}  // namespace memferry
