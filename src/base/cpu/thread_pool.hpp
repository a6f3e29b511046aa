// The process's worker threads, which share large CPU copies with the calling thread.
#pragma once

#include <type_traits>

#include "base/checked.hpp"

namespace mfy {

/// Caps the threads that work on one job, the caller included. Zero restores the default.
void set_thread_limit(Size threads);

/// The threads that a job may use now: the limit, or the CPUs in the process's affinity mask if those are fewer.
unsigned usable_threads();

void run_pieces(Size pieces, void (*body)(void*, Size), void* context) noexcept;

/// Calls `body(i)` for each i below `pieces` and returns when all are done. The caller works too, so it never waits for
/// a worker to wake, and it works alone while the workers are on another thread's job. `body` must not throw.
template <class Body>
void parallel_for(Size pieces, Body&& body) {
  run_pieces(pieces, [](void* context, Size i) { (*static_cast<std::remove_reference_t<Body>*>(context))(i); }, &body);
}

}  // namespace mfy
