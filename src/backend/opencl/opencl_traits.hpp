// From what an OpenCL device reports to how it is used. No driver is needed to test this.
#pragma once

#include "backend/description.hpp"

namespace mfy::opencl {

struct Traits {
  bool is_cpu = false;
  bool is_gpu = false;
  std::uint32_t vendor_id = 0;
  bool unified_memory = false;
  bool fine_grained_svm = false;
  bool native_kernels = false;
  Size base_alignment_bits = 1024;
  Size memory_bytes = 0;
  Size max_buffer_bytes = 0;
};

/// Leaves the name, the model and the driver's version to the caller.
Description describe(const Traits& traits);

}  // namespace mfy::opencl
