// Loading and launching kernels.
#pragma once

#include <span>

#include "backend/gpu/gpu_context.hpp"
#include "backend/program.hpp"

namespace mfy::gpu {

std::unique_ptr<Program> load_program(const std::shared_ptr<Context>& context, const KernelSource& source);

/// Needs a Current.
void launch_kernel(StreamHandle stream, Program& program, const Grid& grid, std::span<const LaunchArgument> arguments);

}  // namespace mfy::gpu
