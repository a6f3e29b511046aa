// A CUDA stream.
#pragma once

#include "backend/backend.hpp"
#include "backend/cuda/cuda_context.hpp"

namespace mfy::cuda {

std::shared_ptr<Queue> create_queue(const std::shared_ptr<Context>& context);
std::shared_ptr<Queue> adopt_queue(const std::shared_ptr<Context>& context, CUstream stream);

}  // namespace mfy::cuda
