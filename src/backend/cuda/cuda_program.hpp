// Loading and launching CUDA kernels.
#pragma once

#include <span>

#include "backend/cuda/cuda_context.hpp"
#include "backend/program.hpp"

namespace mfy::cuda {

std::unique_ptr<Program> load_program(const std::shared_ptr<Context>& context, const KernelSource& source);

/// Needs a Current.
void launch_kernel(CUstream stream, Program& program, const Grid& grid, std::span<const LaunchArgument> arguments);

}  // namespace mfy::cuda
