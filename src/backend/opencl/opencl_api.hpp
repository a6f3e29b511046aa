// The OpenCL loader's functions, found at run time, and ownership of its objects.
#pragma once

#include <memory>
#include <string>
#include <type_traits>

#include "backend/opencl/opencl_abi.hpp"
#include "base/failure.hpp"

namespace mfy::opencl {

// clang-format off
#define MFY_OPENCL_1_2_FUNCTIONS(X)                                                                                    \
  X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetDeviceIDs) X(clGetDeviceInfo)                                        \
  X(clCreateContext) X(clRetainContext) X(clReleaseContext) X(clGetContextInfo)                                        \
  X(clCreateCommandQueue) X(clRetainCommandQueue) X(clReleaseCommandQueue) X(clGetCommandQueueInfo)                    \
  X(clCreateBuffer) X(clCreateSubBuffer) X(clRetainMemObject) X(clReleaseMemObject) X(clGetMemObjectInfo)              \
  X(clSetMemObjectDestructorCallback) X(clEnqueueMigrateMemObjects)                                                    \
  X(clEnqueueWriteBuffer) X(clEnqueueReadBuffer) X(clEnqueueCopyBuffer) X(clEnqueueFillBuffer)                         \
  X(clEnqueueWriteBufferRect) X(clEnqueueReadBufferRect) X(clEnqueueCopyBufferRect)                                    \
  X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject) X(clEnqueueNativeKernel) X(clEnqueueNDRangeKernel)                  \
  X(clEnqueueMarkerWithWaitList) X(clEnqueueBarrierWithWaitList) X(clFlush) X(clFinish)                                \
  X(clWaitForEvents) X(clGetEventInfo) X(clGetEventProfilingInfo) X(clSetEventCallback) X(clReleaseEvent)              \
  X(clCreateProgramWithSource) X(clBuildProgram) X(clGetProgramBuildInfo) X(clReleaseProgram)                          \
  X(clCreateKernel) X(clGetKernelInfo) X(clGetKernelArgInfo) X(clSetKernelArg) X(clReleaseKernel)                     \
  X(clGetKernelWorkGroupInfo)
// clang-format on

struct Functions {
#define MFY_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses): a declarator
  MFY_OPENCL_1_2_FUNCTIONS(MFY_DECLARE)
  // Null with a loader older than 2.0.
  MFY_DECLARE(clSVMAlloc)
  MFY_DECLARE(clSVMFree)
#undef MFY_DECLARE
};

/// Valid after load().
extern Functions cl;

/// Fails with not_found, and what to install, if there is no loader.
void load();

/// From now on, one thread at a time is inside the driver. Only for a driver that does its work in the calling thread.
void serialise_calls();

std::string error_name(cl_int status);
[[noreturn]] void fail_call(cl_int status, const char* call);

inline void check(cl_int status, const char* call) {
  if (status != CL_SUCCESS) fail_call(status, call);
}

struct Release {
  void operator()(cl_context object) const { cl.clReleaseContext(object); }
  void operator()(cl_command_queue object) const { cl.clReleaseCommandQueue(object); }
  void operator()(cl_mem object) const { cl.clReleaseMemObject(object); }
  void operator()(cl_event object) const { cl.clReleaseEvent(object); }
  void operator()(cl_program object) const { cl.clReleaseProgram(object); }
  void operator()(cl_kernel object) const { cl.clReleaseKernel(object); }
};

/// One reference to a driver object.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// Calls a function that returns a new object and reports through its last parameter.
template <class Function, class... Arguments>
auto create(const char* call, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto* const object = function(arguments..., &status);
  check(status, call);
  return Owned<std::remove_const_t<decltype(object)>>(object);
}

/// Calls a clGet*Info function. Gives zero, or no text, where the driver does not answer.
template <class T, class Function, class... Arguments>
T info(Function function, Arguments... arguments) {
  if constexpr (std::is_same_v<T, std::string>) {
    std::size_t size = 0;
    if (function(arguments..., 0, nullptr, &size) != CL_SUCCESS) return {};
    std::string answer(size, '\0');
    function(arguments..., size, answer.data(), nullptr);
    answer.erase(answer.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
    return answer;
  } else {
    T answer{};
    // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers
    return function(arguments..., sizeof answer, &answer, nullptr) == CL_SUCCESS ? answer : T{};
  }
}

struct Context {
  Owned<cl_context> owned;
  cl_device_id device;

  cl_context get() const { return owned.get(); }
};

}  // namespace mfy::opencl
