// A stream of the driver's.
#pragma once

#include "backend/backend.hpp"
#include "backend/gpu/gpu_context.hpp"

namespace mfy::gpu {

std::shared_ptr<Queue> create_queue(const std::shared_ptr<Context>& context);
std::shared_ptr<Queue> adopt_queue(const std::shared_ptr<Context>& context, StreamHandle stream);

/// Behind the work of every primary context that is in use: pinned memory, and a peer's, serves them all. On HIP, and
/// before CUDA 12.5, to push it is to wait for that work.
std::shared_ptr<Fence> fence_all_contexts(const Vendor& api);

}  // namespace mfy::gpu
