// The CUDA driver's names and numbers for what backend/gpu declares.
#pragma once

#include "backend/gpu/vendor.hpp"

namespace mfy::cuda {

// A driver answers a name with its newest ABI up to the version asked for, so each function is asked for at the version
// of the type that it is called through. Names drop the "cu".
// clang-format off
#define MFY_CUDA_FUNCTIONS(X)                                                                                          \
  X(GetErrorName, 6000) X(GetErrorString, 6000)                                                                        \
  X(DeviceGetCount, 2000) X(DeviceGetName, 2000) X(DeviceTotalMem, 3020)                                               \
  X(DeviceGetAttribute, 2000) X(DeviceGetPCIBusId, 4010) X(DeviceCanAccessPeer, 4000)                                  \
  X(DevicePrimaryCtxRetain, 7000) X(DevicePrimaryCtxRelease, 11000) X(DevicePrimaryCtxGetState, 7000)                  \
  X(CtxSynchronize, 2000)                                                                                              \
  X(CtxGetCurrent, 4000) X(CtxPushCurrent, 4000) X(CtxPopCurrent, 4000) X(CtxEnablePeerAccess, 4000)                   \
  X(MemAlloc, 3020) X(MemAllocManaged, 6000) X(MemFree, 3020) X(MemHostAlloc, 2020) X(MemFreeHost, 2000)               \
  X(MemHostRegister, 6050) X(MemHostUnregister, 4000) X(MemHostGetDevicePointer, 3020) X(PointerGetAttributes, 7000)   \
  X(MemcpyHtoDAsync, 3020) X(MemcpyDtoHAsync, 3020) X(MemcpyDtoDAsync, 3020) X(MemcpyPeerAsync, 4000)                  \
  X(Memcpy2DAsync, 3020) X(Memcpy3DAsync, 3020)                                                                        \
  X(MemsetD8Async, 3020) X(MemsetD16Async, 3020) X(MemsetD32Async, 3020)                                               \
  X(StreamCreate, 2000) X(StreamDestroy, 4000) X(StreamSynchronize, 2000) X(StreamWaitEvent, 3020)                     \
  X(StreamGetCtx, 9020) X(StreamAddCallback, 5000) X(StreamIsCapturing, 10000)                                         \
  X(ThreadExchangeStreamCaptureMode, 10010)                                                                            \
  X(EventCreate, 2000) X(EventDestroy, 4000) X(EventRecord, 2000) X(EventQuery, 2000) X(EventSynchronize, 2000)        \
  X(EventElapsedTime, 2000)                                                                                            \
  X(ModuleLoadDataEx, 2010) X(ModuleUnload, 2000) X(ModuleGetFunction, 2000)                                           \
  X(FuncGetAttribute, 2020) X(FuncSetAttribute, 9000) X(LaunchKernel, 4000)
// Null where the driver is older.
#define MFY_LATER_CUDA_FUNCTIONS(X) X(FuncGetParamInfo, 12040) X(CtxRecordEvent, 12050)
// clang-format on

/// Those that only CUDA has. A CUdevice is the device's ordinal.
struct OwnFunctions {
  gpu::Function<gpu::ContextHandle*, int> DevicePrimaryCtxRetain;
  gpu::Function<int> DevicePrimaryCtxRelease;
  gpu::Function<gpu::ContextHandle*> CtxGetCurrent, CtxPopCurrent;
  gpu::Function<gpu::ContextHandle> CtxPushCurrent;
  gpu::Function<gpu::ContextHandle, unsigned> CtxEnablePeerAccess;
  gpu::Function<gpu::StreamHandle, gpu::ContextHandle*> StreamGetCtx;
  gpu::Function<gpu::FunctionHandle, std::size_t, std::size_t*, std::size_t*> FuncGetParamInfo;
};

using Init = gpu::Result (*)(unsigned flags);
using DriverGetVersion = gpu::Result (*)(int* version);
using GetProcAddress = gpu::Result (*)(const char* name, void** found, int version, std::uint64_t flags, unsigned* why);
inline constexpr std::uint64_t with_legacy_stream = 1;

enum DeviceAttribute : int {
  integrated = 18,
  can_map_host_memory = 19,
  managed_memory = 83,
  concurrent_managed_access = 89,
  can_use_host_pointer_for_registered_mem = 91,
  host_register_supported = 99,
  pageable_memory_access_uses_host_page_tables = 100,
  read_only_host_register_supported = 113,
};

}  // namespace mfy::cuda
