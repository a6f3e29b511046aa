// Streams, events and callbacks.
#pragma once

#include "state.hpp"

namespace cuda_double {

/// The default-stream handles refer to the current context; other handles need none.
std::shared_ptr<Stream> stream_at(CUstream handle);
/// A stream to queue work on. Refuses without a current context, after a fault, and where a capture forbids it.
std::shared_ptr<Stream> stream_for_work(CUstream handle);

/// Returns how many handles the context had.
std::size_t remove_streams_and_events_of(const Context& context);

}  // namespace cuda_double
