// What the C++ classes share in wrapping the C API. Nothing here is for users.
#pragma once

#include <memferry/error.hpp>

#include <chrono>
#include <memory>
#include <utility>

namespace memferry::detail {

/// A counted reference to a C object.
template <class Derived, class Object, void (*retain)(Object*), void (*release)(Object*)>
class Handle {
 public:
  /// Takes over a reference from the C API. To share one, retain it first.
  static Derived from_c(Object* object) noexcept {
    Derived made;
    made.object_ = object;
    return made;
  }
  /// For the C API, on this handle's reference.
  Object* c_handle() const noexcept { return object_; }
  /// False if it was default-constructed or moved from. Using it then throws invalid_argument.
  explicit operator bool() const noexcept { return object_ != nullptr; }
  friend bool operator==(const Derived& a, const Derived& b) noexcept { return a.c_handle() == b.c_handle(); }

 private:
  friend Derived;
  Handle() = default;
  Handle(const Handle& other) noexcept : object_(other.object_) { retain(object_); }
  Handle(Handle&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Handle& operator=(const Handle& other) noexcept {  // NOLINT(bugprone-unhandled-self-assignment): retains first
    retain(other.object_);
    release(std::exchange(object_, other.object_));
    return *this;
  }
  Handle& operator=(Handle&& other) noexcept {
    release(std::exchange(object_, std::exchange(other.object_, nullptr)));
    return *this;
  }
  ~Handle() {
    if (object_) release(object_);
  }

  Object* object_ = nullptr;
};

/// A C struct that is zero but for its size.
template <class Struct>
Struct sized() {
  Struct made{};
  made.struct_size = sizeof made;
  return made;
}

/// Calls `call(mfy_owner)`, and if that succeeds the library owns `object`.
template <class T, class Call>
void hand_over(std::unique_ptr<T> object, Call&& call) {
  const auto destroy = [](void* given) { delete static_cast<T*>(given); };
  check(call(object ? mfy_owner{destroy, object.get()} : mfy_owner{}));
  static_cast<void>(object.release());  // NOLINT(bugprone-unused-return-value)
}

template <class Call>
void with_owner(std::shared_ptr<const void> owner, Call&& call) {
  // By its count, as an owner that only has a deleter may well point to nothing.
  hand_over(owner.use_count() == 0 ? nullptr : std::make_unique<std::shared_ptr<const void>>(std::move(owner)), call);
}

template <class Rep, class Period>
std::uint64_t nanoseconds_in(std::chrono::duration<Rep, Period> timeout) {
  const double count = std::chrono::duration<double, std::nano>(timeout).count();
  return count <= 0 ? 0 : count < 1e19 ? static_cast<std::uint64_t>(count) : UINT64_MAX;
}

}  // namespace memferry::detail
