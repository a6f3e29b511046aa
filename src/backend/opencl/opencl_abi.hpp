// The part of OpenCL's binary interface that memferry uses, so that it builds without Khronos's headers. The names are
// theirs, so the compiler compares the two wherever CL/cl.h is included first, as tests/abi/drivers does.
#pragma once

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier, readability-redundant-declaration)
using cl_int = std::int32_t;
using cl_uint = std::uint32_t;
using cl_ulong = std::uint64_t;
using cl_context_properties = std::intptr_t;
using cl_platform_id = struct _cl_platform_id*;
using cl_device_id = struct _cl_device_id*;
using cl_context = struct _cl_context*;
using cl_command_queue = struct _cl_command_queue*;
using cl_mem = struct _cl_mem*;
using cl_program = struct _cl_program*;
using cl_kernel = struct _cl_kernel*;
using cl_event = struct _cl_event*;
using cl_command_queue_properties = cl_ulong;
using cl_device_exec_capabilities = cl_ulong;
using cl_device_svm_capabilities = cl_ulong;
using cl_device_type = cl_ulong;
using cl_kernel_arg_type_qualifier = cl_ulong;
using cl_map_flags = cl_ulong;
using cl_mem_flags = cl_ulong;
using cl_bool = cl_uint;
using cl_buffer_create_type = cl_uint;
using cl_command_queue_info = cl_uint;
using cl_context_info = cl_uint;
using cl_device_info = cl_uint;
using cl_event_info = cl_uint;
using cl_kernel_arg_access_qualifier = cl_uint;
using cl_kernel_arg_address_qualifier = cl_uint;
using cl_kernel_arg_info = cl_uint;
using cl_kernel_info = cl_uint;
using cl_kernel_work_group_info = cl_uint;
using cl_mem_info = cl_uint;
using cl_mem_object_type = cl_uint;
using cl_platform_info = cl_uint;
using cl_profiling_info = cl_uint;
using cl_program_build_info = cl_uint;

// clang-format off
#define MFY_OPENCL_CONSTANTS(X)                                                                                        \
  X(CL_BUFFER_CREATE_TYPE_REGION, 0x1220) X(CL_BUILD_PROGRAM_FAILURE, -11) X(CL_COMPILER_NOT_AVAILABLE, -3)            \
  X(CL_COMPLETE, 0) X(CL_CONTEXT_DEVICES, 0x1081) X(CL_CONTEXT_NUM_DEVICES, 0x1083) X(CL_CONTEXT_PLATFORM, 0x1084)     \
  X(CL_DEVICE_NOT_AVAILABLE, -2) X(CL_DEVICE_SVM_FINE_GRAIN_BUFFER, 2) X(CL_DEVICE_TYPE_CPU, 2)                        \
  X(CL_DEVICE_TYPE_GPU, 4) X(CL_DEVICE_TYPE, 0x1000) X(CL_DEVICE_VENDOR_ID, 0x1001)                                    \
  X(CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010) X(CL_DEVICE_MEM_BASE_ADDR_ALIGN, 0x1019)                                     \
  X(CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F) X(CL_DEVICE_LOCAL_MEM_SIZE, 0x1023) X(CL_DEVICE_EXECUTION_CAPABILITIES, 0x1029) \
  X(CL_DEVICE_NAME, 0x102B) X(CL_DEVICE_VERSION, 0x102F) X(CL_DEVICE_PLATFORM, 0x1031)                                 \
  X(CL_DEVICE_HOST_UNIFIED_MEMORY, 0x1035) X(CL_DEVICE_SVM_CAPABILITIES, 0x1053) X(CL_DEVICE_TYPE_ALL, 0xFFFFFFFF)     \
  X(CL_DRIVER_VERSION, 0x102D) X(CL_EVENT_COMMAND_QUEUE, 0x11D0) X(CL_EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)          \
  X(CL_EVENT_CONTEXT, 0x11D4) X(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14) X(CL_EXEC_NATIVE_KERNEL, 2)         \
  X(CL_FALSE, 0) X(CL_INVALID_GLOBAL_WORK_SIZE, -63) X(CL_INVALID_BUFFER_SIZE, -61) X(CL_INVALID_OPERATION, -59)       \
  X(CL_INVALID_EVENT, -58) X(CL_INVALID_WORK_ITEM_SIZE, -55) X(CL_INVALID_WORK_GROUP_SIZE, -54)                        \
  X(CL_INVALID_ARG_SIZE, -51) X(CL_INVALID_ARG_VALUE, -50) X(CL_INVALID_KERNEL_NAME, -46)                              \
  X(CL_INVALID_BUILD_OPTIONS, -43) X(CL_INVALID_MEM_OBJECT, -38) X(CL_INVALID_COMMAND_QUEUE, -36)                      \
  X(CL_INVALID_CONTEXT, -34) X(CL_INVALID_VALUE, -30) X(CL_KERNEL_ARG_TYPE_CONST, 1) X(CL_KERNEL_NUM_ARGS, 0x1191)     \
  X(CL_KERNEL_ARG_ADDRESS_QUALIFIER, 0x1196) X(CL_KERNEL_ARG_ACCESS_QUALIFIER, 0x1197)                                 \
  X(CL_KERNEL_ARG_TYPE_NAME, 0x1198) X(CL_KERNEL_ARG_TYPE_QUALIFIER, 0x1199) X(CL_KERNEL_ARG_ADDRESS_GLOBAL, 0x119B)   \
  X(CL_KERNEL_ARG_ADDRESS_LOCAL, 0x119C) X(CL_KERNEL_ARG_ADDRESS_CONSTANT, 0x119D)                                     \
  X(CL_KERNEL_ARG_ADDRESS_PRIVATE, 0x119E) X(CL_KERNEL_ARG_ACCESS_NONE, 0x11A3)                                        \
  X(CL_KERNEL_COMPILE_WORK_GROUP_SIZE, 0x11B1) X(CL_KERNEL_LOCAL_MEM_SIZE, 0x11B2) X(CL_MAP_FAILURE, -12)              \
  X(CL_MAP_READ, 1) X(CL_MAP_WRITE, 2) X(CL_MAP_WRITE_INVALIDATE_REGION, 4) X(CL_MEM_COPY_OVERLAP, -8)                 \
  X(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4) X(CL_MEM_READ_WRITE, 1) X(CL_MEM_WRITE_ONLY, 2) X(CL_MEM_READ_ONLY, 4)       \
  X(CL_MEM_USE_HOST_PTR, 8) X(CL_MEM_ALLOC_HOST_PTR, 16) X(CL_MEM_SVM_FINE_GRAIN_BUFFER, 0x400)                        \
  X(CL_MEM_OBJECT_BUFFER, 0x10F0) X(CL_MEM_TYPE, 0x1100) X(CL_MEM_FLAGS, 0x1101) X(CL_MEM_SIZE, 0x1102)                \
  X(CL_MEM_CONTEXT, 0x1106) X(CL_MEM_ASSOCIATED_MEMOBJECT, 0x1107) X(CL_MEM_OFFSET, 0x1108)                            \
  X(CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 2) X(CL_OUT_OF_HOST_MEMORY, -6) X(CL_OUT_OF_RESOURCES, -5)                \
  X(CL_PLATFORM_NAME, 0x902) X(CL_PROFILING_COMMAND_END, 0x1283) X(CL_PROGRAM_BUILD_LOG, 0x1183)                       \
  X(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 1) X(CL_QUEUE_PROFILING_ENABLE, 2) X(CL_QUEUE_CONTEXT, 0x1090)             \
  X(CL_QUEUE_DEVICE, 0x1091) X(CL_QUEUE_PROPERTIES, 0x1093) X(CL_QUEUED, 3) X(CL_SUCCESS, 0) X(CL_TRUE, 1)
// clang-format on

#ifdef CL_SUCCESS
#define MFY_CONSTANT(name, value) static_assert((name) == (value));
static_assert(offsetof(cl_buffer_region, size) == sizeof(size_t) && sizeof(cl_buffer_region) == 2 * sizeof(size_t));
#else
#define MFY_CONSTANT(name, value) inline constexpr auto name = value;
struct cl_buffer_region {
  size_t origin, size;
};
#endif
MFY_OPENCL_CONSTANTS(MFY_CONSTANT)
#undef MFY_CONSTANT

// None of these is linked.
extern "C" {
cl_int clGetPlatformIDs(cl_uint, cl_platform_id*, cl_uint*);
cl_int clGetPlatformInfo(cl_platform_id, cl_uint what, size_t, void*, size_t*);
cl_int clGetDeviceIDs(cl_platform_id, cl_device_type, cl_uint, cl_device_id*, cl_uint*);
cl_int clGetDeviceInfo(cl_device_id, cl_uint what, size_t, void*, size_t*);
cl_int clRetainContext(cl_context);
cl_int clReleaseContext(cl_context);
cl_int clGetContextInfo(cl_context, cl_uint what, size_t, void*, size_t*);
cl_int clRetainCommandQueue(cl_command_queue);
cl_int clReleaseCommandQueue(cl_command_queue);
cl_int clGetCommandQueueInfo(cl_command_queue, cl_uint what, size_t, void*, size_t*);
cl_int clFlush(cl_command_queue);
cl_int clFinish(cl_command_queue);
cl_int clRetainMemObject(cl_mem);
cl_int clReleaseMemObject(cl_mem);
cl_int clGetMemObjectInfo(cl_mem, cl_uint what, size_t, void*, size_t*);
cl_int clSetMemObjectDestructorCallback(cl_mem, void (*)(cl_mem, void*), void*);
cl_int clEnqueueMigrateMemObjects(cl_command_queue, cl_uint, const cl_mem*, cl_ulong flags, cl_uint waits,
                                  const cl_event*, cl_event*);
cl_int clEnqueueWriteBuffer(cl_command_queue, cl_mem, cl_bool, size_t, size_t, const void*, cl_uint waits,
                            const cl_event*, cl_event*);
cl_int clEnqueueReadBuffer(cl_command_queue, cl_mem, cl_bool, size_t, size_t, void*, cl_uint waits, const cl_event*,
                           cl_event*);
cl_int clEnqueueCopyBuffer(cl_command_queue, cl_mem, cl_mem, size_t, size_t, size_t, cl_uint waits, const cl_event*,
                           cl_event*);
cl_int clEnqueueFillBuffer(cl_command_queue, cl_mem, const void*, size_t, size_t, size_t, cl_uint waits,
                           const cl_event*, cl_event*);
cl_int clEnqueueWriteBufferRect(cl_command_queue, cl_mem, cl_bool, const size_t*, const size_t*, const size_t*, size_t,
                                size_t, size_t, size_t, const void*, cl_uint waits, const cl_event*, cl_event*);
cl_int clEnqueueReadBufferRect(cl_command_queue, cl_mem, cl_bool, const size_t*, const size_t*, const size_t*, size_t,
                               size_t, size_t, size_t, void*, cl_uint waits, const cl_event*, cl_event*);
cl_int clEnqueueCopyBufferRect(cl_command_queue, cl_mem, cl_mem, const size_t*, const size_t*, const size_t*, size_t,
                               size_t, size_t, size_t, cl_uint waits, const cl_event*, cl_event*);
cl_int clEnqueueUnmapMemObject(cl_command_queue, cl_mem, void*, cl_uint waits, const cl_event*, cl_event*);
cl_int clEnqueueNativeKernel(cl_command_queue, void (*)(void*), void*, size_t, cl_uint, const cl_mem*, const void**,
                             cl_uint waits, const cl_event*, cl_event*);
cl_int clEnqueueNDRangeKernel(cl_command_queue, cl_kernel, cl_uint, const size_t*, const size_t*, const size_t*,
                              cl_uint waits, const cl_event*, cl_event*);
cl_int clEnqueueMarkerWithWaitList(cl_command_queue, cl_uint waits, const cl_event*, cl_event*);
cl_int clEnqueueBarrierWithWaitList(cl_command_queue, cl_uint waits, const cl_event*, cl_event*);
cl_int clWaitForEvents(cl_uint, const cl_event*);
cl_int clGetEventInfo(cl_event, cl_uint what, size_t, void*, size_t*);
cl_int clGetEventProfilingInfo(cl_event, cl_uint what, size_t, void*, size_t*);
cl_int clSetEventCallback(cl_event, cl_int, void (*)(cl_event, cl_int, void*), void*);
cl_int clReleaseEvent(cl_event);
cl_int clBuildProgram(cl_program, cl_uint, const cl_device_id*, const char*, void (*)(cl_program, void*), void*);
cl_int clGetProgramBuildInfo(cl_program, cl_device_id, cl_uint what, size_t, void*, size_t*);
cl_int clReleaseProgram(cl_program);
cl_int clGetKernelInfo(cl_kernel, cl_uint what, size_t, void*, size_t*);
cl_int clGetKernelArgInfo(cl_kernel, cl_uint, cl_uint what, size_t, void*, size_t*);
cl_int clGetKernelWorkGroupInfo(cl_kernel, cl_device_id, cl_uint what, size_t, void*, size_t*);
cl_int clSetKernelArg(cl_kernel, cl_uint, size_t, const void*);
cl_int clReleaseKernel(cl_kernel);
cl_context clCreateContext(const cl_context_properties*, cl_uint, const cl_device_id*,
                           void (*)(const char*, const void*, size_t, void*), void*, cl_int*);
cl_command_queue clCreateCommandQueue(cl_context, cl_device_id, cl_command_queue_properties, cl_int*);
cl_mem clCreateBuffer(cl_context, cl_mem_flags, size_t, void*, cl_int*);
cl_mem clCreateSubBuffer(cl_mem, cl_mem_flags, cl_buffer_create_type, const void*, cl_int*);
cl_program clCreateProgramWithSource(cl_context, cl_uint, const char**, const size_t*, cl_int*);
cl_kernel clCreateKernel(cl_program, const char*, cl_int*);
void* clEnqueueMapBuffer(cl_command_queue, cl_mem, cl_bool, cl_map_flags, size_t, size_t, cl_uint waits,
                         const cl_event*, cl_event*, cl_int*);
void* clSVMAlloc(cl_context, cl_ulong flags, size_t, cl_uint);
void clSVMFree(cl_context, void*);
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier, readability-redundant-declaration)
