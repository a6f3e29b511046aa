// Makes calls of a real OpenCL driver fail, by way of the dispatch table that the loader calls it through.
#pragma once

#include <cstddef>

/// Lets `skip` calls that create or queue something through, then fails one. `context` is any cl_context of the driver.
void fail_opencl_call(void* context, std::size_t skip);
/// Ends that. Returns whether the call was reached.
bool stop_opencl_faults();

/// Buffers that were created since the first fault was set, less those released.
std::ptrdiff_t live_opencl_buffers();
