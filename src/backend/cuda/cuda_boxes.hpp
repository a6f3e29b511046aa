// CUDA's 2D, 3D and batched copies.
#pragma once

#include "backend/box.hpp"
#include "backend/cuda/cuda_context.hpp"

namespace mfy::cuda {

/// Each needs a Current, and returns false, with nothing queued, if only plain copies can do it.
bool enqueue_box(CUstream stream, CopyEnd from, CopyEnd to, const Box& box);
bool enqueue_batch(const Context& context, CUstream stream, CopyEnd from, CopyEnd to, const Pieces& pieces);

}  // namespace mfy::cuda
