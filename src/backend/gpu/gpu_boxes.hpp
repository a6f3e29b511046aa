// The driver's 2D, 3D and batched copies.
#pragma once

#include "backend/box.hpp"
#include "backend/gpu/gpu_context.hpp"

namespace mfy::gpu {

/// Each needs a Current, and returns false, with nothing queued, if only plain copies can do it.
bool enqueue_box(const Vendor& api, StreamHandle stream, CopyEnd from, CopyEnd to, const Box& box);
bool enqueue_batch(const Context& context, StreamHandle stream, CopyEnd from, CopyEnd to, const Pieces& pieces);

}  // namespace mfy::gpu
