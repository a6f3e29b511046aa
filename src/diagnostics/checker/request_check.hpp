// A Request under the checker. Its memory is in use, host ranges included, from its call until the program has been
// told that it is over, or for a stream that waits for it, until that wait.
#pragma once

#include "diagnostics/checker/state.hpp"

namespace mfy::checker {

/// Fails if the Request is a bug. Unless `is_checked`, only its writes and its order are noted.
std::unique_ptr<Observation> begin_request(State& all, Stream& stream, const Operation& operation, bool is_checked);

}  // namespace mfy::checker
