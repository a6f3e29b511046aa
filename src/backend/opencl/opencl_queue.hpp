// An in-order OpenCL command queue.
#pragma once

#include "backend/backend.hpp"
#include "backend/opencl/opencl_api.hpp"

namespace mfy::opencl {

std::shared_ptr<Queue> create_queue(const std::shared_ptr<Context>& context, bool profiled);
std::shared_ptr<Queue> adopt_queue(const std::shared_ptr<Context>& context, cl_command_queue queue);

}  // namespace mfy::opencl
