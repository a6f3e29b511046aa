// HIP's names and numbers for what backend/gpu declares. They are the same in ROCm 6 and 7.
#pragma once

#include "backend/gpu/vendor.hpp"

namespace mfy::hip {

// Each member of the table, and its symbol without the "hip".
// clang-format off
#define MFY_HIP_FUNCTIONS(X)                                                                                           \
  X(GetErrorName, DrvGetErrorName) X(GetErrorString, DrvGetErrorString)                                                \
  X(DeviceGetCount, GetDeviceCount) X(DeviceGetName, DeviceGetName) X(DeviceTotalMem, DeviceTotalMem)                  \
  X(DeviceGetAttribute, DeviceGetAttribute) X(DeviceGetPCIBusId, DeviceGetPCIBusId)                                    \
  X(DeviceCanAccessPeer, DeviceCanAccessPeer) X(DeviceEnablePeerAccess, DeviceEnablePeerAccess)                        \
  X(DevicePrimaryCtxGetState, DevicePrimaryCtxGetState) X(CtxSynchronize, DeviceSynchronize)                           \
  X(GetDevice, GetDevice) X(SetDevice, SetDevice) X(GetDeviceProperties, GetDevicePropertiesR0600)                     \
  X(MemAlloc, Malloc) X(MemAllocManaged, MallocManaged) X(MemFree, Free)                                               \
  X(MemHostAlloc, HostMalloc) X(MemFreeHost, HostFree) X(MemHostRegister, HostRegister)                                \
  X(MemHostUnregister, HostUnregister) X(MemHostGetDevicePointer, HostGetDevicePointer)                                \
  X(PointerGetAttributes, DrvPointerGetAttributes) X(MemGetAddressRange, MemGetAddressRange)                           \
  X(MemcpyHtoDAsync, MemcpyHtoDAsync) X(MemcpyDtoHAsync, MemcpyDtoHAsync) X(MemcpyDtoDAsync, MemcpyDtoDAsync)          \
  X(Memcpy2DAsync, MemcpyParam2DAsync) X(DrvMemcpy3DAsync, DrvMemcpy3DAsync)                                           \
  X(MemsetD8Async, MemsetD8Async) X(MemsetD16Async, MemsetD16Async) X(MemsetD32Async, MemsetD32Async)                  \
  X(StreamCreate, StreamCreateWithFlags) X(StreamDestroy, StreamDestroy) X(StreamSynchronize, StreamSynchronize)       \
  X(StreamWaitEvent, StreamWaitEvent) X(StreamGetDevice, StreamGetDevice) X(StreamAddCallback, StreamAddCallback)      \
  X(StreamIsCapturing, StreamIsCapturing) X(ThreadExchangeStreamCaptureMode, ThreadExchangeStreamCaptureMode)          \
  X(EventCreate, EventCreateWithFlags) X(EventDestroy, EventDestroy) X(EventRecord, EventRecord)                       \
  X(EventQuery, EventQuery) X(EventSynchronize, EventSynchronize) X(EventElapsedTime, EventElapsedTime)                \
  X(ModuleLoadDataEx, ModuleLoadDataEx) X(ModuleUnload, ModuleUnload) X(ModuleGetFunction, ModuleGetFunction)          \
  X(FuncGetAttribute, FuncGetAttribute) X(LaunchKernel, ModuleLaunchKernel)
#define MFY_HIPRTC_FUNCTIONS(X)                                                                                        \
  X(CreateProgram) X(CompileProgram) X(DestroyProgram) X(GetProgramLogSize) X(GetProgramLog) X(GetCodeSize) X(GetCode)
// clang-format on

/// hipDeviceProp_tR0600, of which one member is of use.
struct alignas(8) DeviceProperties {
  std::array<char, 1160> before{};
  std::array<char, 256> architecture{};  // such as "gfx90a:sramecc+:xnack-"
  std::array<char, 56> after{};
};

/// Those that only HIP has.
struct OwnFunctions {
  gpu::Function<int*> GetDevice;
  gpu::Function<int> SetDevice;
  gpu::Function<DeviceProperties*, int> GetDeviceProperties;
  gpu::Function<int, unsigned> DeviceEnablePeerAccess;
  gpu::Function<gpu::Address*, std::size_t*, gpu::Address> MemGetAddressRange;
  gpu::Function<gpu::StreamHandle, int*> StreamGetDevice;
};

using RuntimeGetVersion = gpu::Result (*)(int* version);

enum DeviceAttribute : int {
  can_map_host_memory = 3,
  concurrent_managed_access = 9,
  integrated = 16,
  managed_memory = 24
};

inline constexpr unsigned event_release_to_system = 0x80000000;
inline constexpr unsigned host_coherent = 0x40000000;

/// hiprtc's. Each returns zero for success.
struct CompilerFunctions {
  using Program = struct OpaqueProgram*;
  unsigned (*CreateProgram)(Program*, const char* source, const char* name, int headers, const char**, const char**);
  unsigned (*CompileProgram)(Program, int count, const char** options);
  unsigned (*DestroyProgram)(Program*);
  unsigned (*GetProgramLogSize)(Program, std::size_t*);
  unsigned (*GetProgramLog)(Program, char*);
  unsigned (*GetCodeSize)(Program, std::size_t*);
  unsigned (*GetCode)(Program, char*);
};

}  // namespace mfy::hip
