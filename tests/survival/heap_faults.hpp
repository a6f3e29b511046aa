// This program's operator new, which counts and can be made to fail.
#pragma once

#include <cstddef>

/// A driver need not survive a failure of its own allocations.
enum class Callers { all, library };

enum class Shortage { passes, lasts };

/// Lets `skip` allocations of the calling thread and the scheduler's through, then fails one, or all from there on.
void fail_heap_allocation(std::size_t skip, Callers callers, Shortage shortage = Shortage::passes);
/// Ends that. Returns whether the allocation was reached.
bool stop_heap_faults();

/// Of all threads.
std::ptrdiff_t live_heap_allocations();
