// Carries out a contiguous copy that has been checked, by the route that is chosen for it.
#pragma once

#include "transfer/end.hpp"

namespace mfy {

/// The ends are as the stream's device sees them, and may be other devices' memory. `bytes` is not zero.
Transfer move_bytes(Stream& stream, const End& from, const End& to, Size bytes, Timing timing,
                    Route forced = Route::none);

/// Does CPU work of `bytes` in stream order: at once, on the stream's queue, or after waiting for the stream.
/// `make_work()` gives the same work in a form that owns what it needs, and is called only to queue it.
template <class Work, class MakeWork>
void run_on_cpu(Stream& stream, Accesses accesses, Size bytes, Timing timing, Work&& work, MakeWork&& make_work) {
  const Description& device = stream.device().description();
  if (timing == Timing::queued && device.runs_host_work &&
      !(runs_inline(device, bytes) && stream.try_host_access(accesses))) {
    return stream.submit_host_work(accesses, make_work());
  }
  stream.wait_for_host_access(accesses);
  work();
}

}  // namespace mfy
