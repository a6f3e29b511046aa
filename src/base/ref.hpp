// Intrusive counted references. The count sits in the object, so that a C handle is the object's address.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace mfy {

class RefCount {
 public:
  void reset() noexcept { count_.store(1, std::memory_order_release); }
  /// Removes the only reference, where the caller's lock keeps others from being added.
  void clear() noexcept { count_.store(0, std::memory_order_relaxed); }
  void add() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
  /// Adds a reference unless the last one has gone. For tables that list objects without owning them.
  bool add_if_alive() noexcept { return change_if_above(0, 1); }
  /// Returns whether that was the last reference.
  bool remove() noexcept { return count_.fetch_sub(1, std::memory_order_acq_rel) == 1; }
  bool remove_if_above(std::int32_t floor) noexcept { return change_if_above(floor, -1); }
  bool remove_unless_last() noexcept { return change_if_above(1, -1); }
  std::int32_t count() const noexcept { return count_.load(std::memory_order_acquire); }

 private:
  bool change_if_above(std::int32_t floor, std::int32_t step) noexcept {
    std::int32_t seen = count_.load(std::memory_order_relaxed);
    while (seen > floor) {
      if (count_.compare_exchange_weak(seen, seen + step, std::memory_order_acq_rel)) return true;
    }
    return false;
  }

  std::atomic<std::int32_t> count_{1};
};

/// Holds one reference to a `T` that has retain() and release().
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T& object) noexcept : object_(&object) { object.retain(); }
  /// Takes over a reference that the caller holds.
  static Ref adopt(T* object) noexcept {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  Ref(const Ref& other) noexcept : object_(other.object_) {
    if (object_) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_) object_->release();
  }

  /// Hands the reference to the caller.
  T* leak() noexcept { return std::exchange(object_, nullptr); }
  T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

/// Base of an object that is simply deleted with its last reference.
template <class T>
class Counted {
 public:
  void retain() noexcept { references_.add(); }
  bool retain_if_alive() noexcept { return references_.add_if_alive(); }
  void release() noexcept {
    if (references_.remove()) delete static_cast<T*>(this);
  }

 private:
  Counted() = default;
  friend T;
  RefCount references_;
};

}  // namespace mfy
