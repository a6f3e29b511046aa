// The two states in which a thread must keep away from drivers: inside a host function, and once exit has begun.
#pragma once

#include <atomic>
#include <cstdint>

namespace mfy {

/// Zero unless some thread is restrained, so that the usual call pays for one load and not for thread-local storage.
extern std::atomic<std::uint32_t> active_guards;

bool is_exiting() noexcept;
/// Returns whether this was the first call.
bool begin_exit() noexcept;

bool is_inside_host_function() noexcept;
[[noreturn]] void refuse_inside_host_function();

inline void check_outside_host_function() {
  if (active_guards.load(std::memory_order_relaxed) != 0 && is_inside_host_function()) [[unlikely]] {
    refuse_inside_host_function();
  }
}

/// Whether a handle may be released here and now.
inline bool may_release() noexcept {
  return active_guards.load(std::memory_order_relaxed) == 0 || !(is_exiting() || is_inside_host_function());
}

/// Marks the calling thread as running the user's host function.
class HostFunctionScope {
 public:
  HostFunctionScope() noexcept;
  HostFunctionScope(const HostFunctionScope&) = delete;
  HostFunctionScope& operator=(const HostFunctionScope&) = delete;
  ~HostFunctionScope();
};

}  // namespace mfy
