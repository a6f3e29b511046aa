// The frame around every HIP function, which does its work with one call of the CUDA double's core.
#pragma once

#include <hip/hip_runtime_api.h>

#include "cuda_double/call.hpp"

namespace hip_double {

using namespace cuda_double;

int version();

/// Gives the thread a current device, and notes a violation if it has left an error behind.
void begin_call();
/// Makes a failure the thread's last error.
hipError_t end_call(int result);

/// `body` returns a result of CUDA's or of HIP's, whose numbers agree.
template <class Body>
hipError_t serve_hip(Body body) {
  begin_call();
  return end_call(body());
}

/// Takes the core's mutex.
void misuse(const std::string& what);

CUstream native(hipStream_t stream);
inline CUdeviceptr native(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace hip_double
