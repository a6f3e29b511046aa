// This program's operator new, which counts and can be made to fail.
#pragma once

#include <cstddef>

/// A driver need not survive a failure of its own allocations.
enum class Callers { all, library };

/// Lets `skip` allocations of the calling thread through, then fails one.
void fail_heap_allocation(std::size_t skip, Callers callers);
/// Ends that. Returns whether the allocation was reached.
bool stop_heap_faults();

/// Of all threads.
std::ptrdiff_t live_heap_allocations();
