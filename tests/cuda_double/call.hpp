// The frame around every driver function: locking, counting, injected failures and refusals.
#pragma once

#include "state.hpp"

namespace cuda_double {

/// Thrown inside a driver function to make it return `code`.
struct Refusal {
  CUresult code;
};

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Refusal{otherwise};
}

inline void require_success(CUresult code) { require(code == CUDA_SUCCESS, code); }

/// Counts a misuse and describes it on stderr.
void violation(const std::string& what);

/// Ends the process over a mistake in a test's use of the controls or the environment.
[[noreturn]] void abort_with(const std::string& message);

enum class Needs { nothing, initialization };

CUresult serve_erased(const char* name, Needs needs, void (*run)(void*), void* body) noexcept;

/// Runs `body` with the mutex held, as the driver function whose base name is the literal `name`.
template <class Body>
CUresult serve(const char* name, Body body, Needs needs = Needs::initialization) noexcept {
  return serve_erased(name, needs, [](void* erased) { (*static_cast<Body*>(erased))(); }, &body);
}

/// Refuses a function that was linked by symbol although the simulated driver is too old to export it.
void require_driver(int version, const char* symbol);

/// A stale or invented handle can crash a real driver, so it is a violation as well as an error.
template <class Handle, class Object>
std::shared_ptr<Object> look_up(const HandleTable<Handle, Object>& table, Handle handle, const char* kind) {
  auto object = table.find(handle);
  if (!object && handle != nullptr) violation(std::string("use of a destroyed or unknown ") + kind);
  require(object != nullptr, CUDA_ERROR_INVALID_HANDLE);
  return object;
}

/// Gives up the mutex for a scope.
class Unlocked {
 public:
  Unlocked() { driver().mutex.unlock(); }
  ~Unlocked() { driver().mutex.lock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
};

}  // namespace cuda_double
