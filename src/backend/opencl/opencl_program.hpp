// Building and launching OpenCL C kernels.
#pragma once

#include <span>

#include "backend/opencl/opencl_api.hpp"
#include "backend/program.hpp"

namespace mfy::opencl {

std::unique_ptr<Program> build_program(const Context& context, const KernelSource& source);

void enqueue_kernel(const Context& context, cl_command_queue queue, Program& program, const Grid& grid,
                    std::span<const LaunchArgument> arguments);

}  // namespace mfy::opencl
