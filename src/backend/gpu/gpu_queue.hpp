// A stream of the driver's.
#pragma once

#include "backend/backend.hpp"
#include "backend/gpu/gpu_context.hpp"

namespace mfy::gpu {

std::shared_ptr<Queue> create_queue(const std::shared_ptr<Context>& context);
std::shared_ptr<Queue> adopt_queue(const std::shared_ptr<Context>& context, StreamHandle stream);

}  // namespace mfy::gpu
