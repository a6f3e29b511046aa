// The bodies of memferry's own kernels, which any program on the double may come to launch.
#pragma once

#include "state.hpp"

namespace cuda_double {

/// No function if `entry` is not one of them.
KernelBody library_kernel(const std::string& entry);

}  // namespace cuda_double
