// The checks of the memory that an operation touches, at its call. All need the state's mutex.
#pragma once

#include "diagnostics/checker/in_flight.hpp"

namespace mfy::checker {

/// One for each of the operation's accesses. Fails if the next operation of `clock` would race, or would read what is
/// gone or was never written.
std::vector<Part> checked_parts(State& all, const StreamClock& clock, const Stream& stream, const Operation& operation,
                                const std::string& description);

/// If the access writes device memory, that may be read from now on.
void note_written(const MemoryAccess& touch, const Part& part);

/// An operation of a stream that is not checked, or the application's own: only its writes matter.
void note_unchecked(State& all, const Operation& operation);

}  // namespace mfy::checker
