// Kernels on symmetric memory, which an engine may keep in host memory that the device cannot address.
#pragma once

#include "kernel/kernel.hpp"

namespace mfy {

/// `launch`, where each such argument has a device buffer for its stand-in, which is copied there and back on the
/// stream.
void launch_with_symmetric(Stream& stream, Kernel& kernel, const Grid& grid, std::span<Argument> arguments);

}  // namespace mfy
