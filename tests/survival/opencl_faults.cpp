#include "survival/opencl_faults.hpp"

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>

#include <atomic>
#include <tuple>
#include <utility>

namespace {

constinit thread_local std::size_t calls_left = 0;  // the call that brings it to zero fails
constinit std::atomic<std::ptrdiff_t> buffers{0};
cl_icd_dispatch real;

template <auto member, class Result, class... Parameters>
void make_fallible(Result (*&function)(Parameters...)) {
  function = [](Parameters... arguments) -> Result {
    const bool fails = calls_left == 1;
    if (calls_left != 0) --calls_left;
    if constexpr (std::is_same_v<Result, cl_int>) {
      return fails ? CL_OUT_OF_RESOURCES : (real.*member)(arguments...);
    } else {
      if (fails) *std::get<sizeof...(arguments) - 1>(std::tuple(arguments...)) = CL_OUT_OF_RESOURCES;
      const Result made = fails ? nullptr : (real.*member)(arguments...);
      if constexpr (std::is_same_v<Result, cl_mem>) {
        if (!made) return made;
        ++buffers;
        real.clSetMemObjectDestructorCallback(made, [](cl_mem, void*) { --buffers; }, nullptr);
      }
      return made;
    }
  };
}

void install(cl_icd_dispatch& table) {
  real = table;
#define FALLIBLE(name) make_fallible<&cl_icd_dispatch::name>(table.name)
  FALLIBLE(clCreateCommandQueue);
  FALLIBLE(clCreateBuffer);
  FALLIBLE(clCreateSubBuffer);
  FALLIBLE(clEnqueueWriteBuffer);
  FALLIBLE(clEnqueueReadBuffer);
  FALLIBLE(clEnqueueCopyBuffer);
  FALLIBLE(clEnqueueWriteBufferRect);
  FALLIBLE(clEnqueueReadBufferRect);
  FALLIBLE(clEnqueueCopyBufferRect);
  FALLIBLE(clEnqueueFillBuffer);
  FALLIBLE(clEnqueueMapBuffer);
  FALLIBLE(clEnqueueNativeKernel);
  FALLIBLE(clEnqueueNDRangeKernel);
  FALLIBLE(clEnqueueMarkerWithWaitList);
  FALLIBLE(clEnqueueBarrierWithWaitList);
  FALLIBLE(clSetKernelArg);
#undef FALLIBLE
}

}  // namespace

void fail_opencl_call(void* context, std::size_t skip) {
  if (!real.clCreateBuffer) install(**static_cast<cl_icd_dispatch**>(context));
  calls_left = skip + 1;
}

bool stop_opencl_faults() { return std::exchange(calls_left, 0) == 0; }

std::ptrdiff_t live_opencl_buffers() { return buffers; }
