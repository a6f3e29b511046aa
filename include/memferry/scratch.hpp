// The grow-only buffer that a solver keeps for its reductions.
#pragma once

#include <memferry/team.hpp>

namespace memferry {

enum class ScratchKind : std::int32_t {
  paired = MFY_SCRATCH_PAIRED,  ///< Pinned host memory and device memory of one size.
  device_only = MFY_SCRATCH_DEVICE_ONLY,
  symmetric = MFY_SCRATCH_SYMMETRIC,  ///< Pinned host memory and symmetric memory. With no team, it is paired.
};

class Scratch {
 public:
  /// Allocates nothing yet.
  Scratch(Device device, ScratchKind kind) : device_(std::move(device)), c_{static_cast<mfy_scratch_kind>(kind), 0} {}
  /// A symmetric one. Its reserve is collective and grows to the largest request of any rank; growth waits for queued
  /// work, and throws `busy` if any rank has a Buffer of the old storage.
  explicit Scratch(Team team) : team_(std::move(team)), c_{MFY_SCRATCH_SYMMETRIC, 0} {}
  Scratch(Scratch&& other) noexcept : device_(std::move(other.device_)), team_(std::move(other.team_)), c_(other.c_) {
    other.c_.id = 0;
  }
  Scratch& operator=(Scratch other) noexcept {
    std::swap(device_, other.device_);
    std::swap(team_, other.team_);
    std::swap(c_, other.c_);
    return *this;
  }
  ~Scratch() { release(); }

  /// Does nothing if `bytes` fit, and otherwise grows without keeping the contents. Queued work and Buffers taken
  /// earlier keep the old storage, and so does the Scratch if this throws.
  void reserve(std::size_t bytes) {
    detail::check(team_ ? mfy_team_reserve_scratch(team_.c_handle(), &c_, bytes)
                        : mfy_scratch_reserve(&c_, device_.c_handle(), bytes));
  }

  /// In bytes.
  std::size_t capacity() const {
    std::uint64_t bytes = 0;
    detail::check(mfy_scratch_capacity(&c_, &bytes));
    return bytes;
  }

  /// As many elements as the capacity holds. A device-only Scratch has no host side.
  template <Element T>
  Buffer<T> host() const {
    return side<T>(mfy_scratch_host_buffer);
  }
  template <Element T>
  Buffer<T> device() const {
    return side<T>(mfy_scratch_device_buffer);
  }

  /// Frees the storage; a team's at the first collective call after all ranks have done so. It can grow again.
  void release() noexcept { mfy_scratch_release(&c_); }

 private:
  template <class T, class Function>
  Buffer<T> side(Function function) const {
    mfy_buffer whole;
    detail::check(function(&c_, &whole));
    whole.size -= whole.size % sizeof(T);
    return Buffer<T>::from_c(whole);
  }

  Device device_;
  Team team_;
  mfy_scratch c_;
};

}  // namespace memferry
