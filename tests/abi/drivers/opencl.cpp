// Compiles only if what memferry declares of OpenCL agrees with Khronos's header, which must come first.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include "backend/opencl/opencl_abi.hpp"
