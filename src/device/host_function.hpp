// Runs the user's own code in stream order.
#pragma once

#include "device/stream.hpp"

namespace mfy {

/// Queues `function`, or waits and runs it here if the device cannot hold its queue for it. If it throws, the failure
/// sticks to the stream. `kept` lives until it has run, and is destroyed on a user's thread; `function` must own
/// nothing else of the user's.
void run_host_function(Stream& stream, std::vector<Access> accesses, std::shared_ptr<void> kept, HostWork function);

}  // namespace mfy
