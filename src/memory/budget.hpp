// A count of bytes held from a driver, against a cap.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

#include "base/checked.hpp"

namespace mfy {

struct Budget {
  Budget(const char* name_of_limit, Size bytes_present) : limit_name(name_of_limit), capacity(bytes_present) {}

  const char* const limit_name;
  const Size capacity;  // what physically exists
  std::atomic<Size> limit{unlimited};
  std::atomic<Size> reserved{0};
  std::atomic<Size> peak_reserved{0};
  std::atomic<Size> driver_allocations{0};
  std::atomic<Size> deferred{0};  // of pins and twins that were dropped under queued work

  Size ceiling() const { return std::min(capacity, limit.load(std::memory_order_relaxed)); }
  /// The limit was lowered while live blocks kept more than that reserved.
  bool overdrawn() const { return reserved.load(std::memory_order_relaxed) > limit.load(std::memory_order_relaxed); }
};

/// Bytes counted against a budget until this is destroyed.
class Charge {
 public:
  Charge() = default;
  /// False, and charges nothing, if the bytes do not fit.
  Charge(const std::shared_ptr<Budget>& budget, Size bytes) {
    Size before = budget->reserved.load();
    do {
      if (!fits(before, bytes, budget->ceiling())) return;
    } while (!budget->reserved.compare_exchange_weak(before, before + bytes));
    budget_ = budget;
    bytes_ = bytes;
  }
  Charge(Charge&& other) noexcept : budget_(std::move(other.budget_)), bytes_(std::exchange(other.bytes_, 0)) {}
  Charge& operator=(Charge&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Charge() {
    if (budget_) budget_->reserved -= bytes_;
  }

  explicit operator bool() const { return budget_ != nullptr; }

  void shrink_to(Size bytes) { budget_->reserved -= std::exchange(bytes_, bytes) - bytes; }

  /// The driver has granted the memory. Only now does it count towards the peak, so a failed call leaves no trace.
  void confirm() const {
    const Size now = budget_->reserved.load();
    Size peak = budget_->peak_reserved.load();
    while (peak < now && !budget_->peak_reserved.compare_exchange_weak(peak, now)) {
    }
  }

 private:
  std::shared_ptr<Budget> budget_;
  Size bytes_ = 0;
};

/// Reserved bytes that no handle uses.
struct Spare {
  Size pending = 0;  // dropped, but queued work may still use them
  Size cached = 0;

  Spare& operator+=(Spare other) {
    pending += other.pending;
    cached += other.cached;
    return *this;
  }
};

}  // namespace mfy
