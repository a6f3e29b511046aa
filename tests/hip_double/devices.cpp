// The runtime's start, its last error, and devices.
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "cuda_double/contexts.hpp"
#include "frame.hpp"

namespace hip_double {
namespace {

thread_local hipError_t last_error = hipSuccess;

const char* setting(const char* name, const char* otherwise) {
  const char* const value = std::getenv(name);
  return value && *value != '\0' ? value : otherwise;
}

/// HIP starts at its first call.
void start(Driver& state) {
  state.environment.frees_wait = state.settings.frees_wait = true;
  constexpr int local_memory = 64 * 1024;
  for (const auto& [attribute, value] : {std::pair(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 0),
                                         {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, local_memory}}) {
    state.environment.attributes[attribute] = value;
    for (Device& device : state.devices) device.attributes[attribute] = value;
  }
  state.initialized = true;
}

CUcontext context_of(int device) {
  const std::lock_guard lock(driver().mutex);
  if (static_cast<std::size_t>(device) >= driver().devices.size() || driver().settings.shut_down) return nullptr;
  return handle_of(*make_primary(device));
}

CUresult text_of(decltype(cuGetErrorName) in_cuda, hipError_t error, const char** text) {
  const CUresult result = in_cuda(static_cast<CUresult>(error), text);
  if (result == CUDA_SUCCESS && error == hipErrorOutOfMemory) *text = "hipErrorOutOfMemory";
  return result;
}

}  // namespace

int version() { return std::stoi(setting("HIP_DOUBLE_VERSION", "70100000")); }

void begin_call() {
  const std::lock_guard lock(driver().mutex);
  if (!driver().initialized) start(driver());
  if (const hipError_t left = std::exchange(last_error, hipSuccess); left != hipSuccess) {
    violation("error " + std::to_string(left) + " was left for the application's hipGetLastError");
  }
  if (driver().devices.empty() || driver().settings.shut_down) return;
  ThreadState& thread = this_thread();
  thread.depth = 1;
  make_primary(thread.context_stack[0]);
}

hipError_t end_call(int result) {
  if (result != hipErrorNotReady) last_error = static_cast<hipError_t>(result);
  return static_cast<hipError_t>(result);
}

void misuse(const std::string& what) {
  const std::lock_guard lock(driver().mutex);
  violation(what);
}

}  // namespace hip_double

using namespace hip_double;

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

hipError_t hipRuntimeGetVersion(int* found) {
  *found = version();
  return hipSuccess;
}

hipError_t hipDrvGetErrorName(hipError_t error, const char** text) {
  return static_cast<hipError_t>(text_of(cuGetErrorName, error, text));
}

hipError_t hipDrvGetErrorString(hipError_t error, const char** text) {
  return static_cast<hipError_t>(cuGetErrorString(static_cast<CUresult>(error), text));
}

hipError_t hipGetDeviceCount(int* count) {
  return serve_hip([&] {
    const CUresult result = cuDeviceGetCount(count);
    return result == CUDA_SUCCESS && *count == 0 ? CUDA_ERROR_NO_DEVICE : result;
  });
}

hipError_t hipGetDevice(int* device) {
  return serve_hip([&] { return cuCtxGetDevice(device); });
}

hipError_t hipSetDevice(int device) {
  return serve_hip(
      [&] { return context_of(device) ? cuCtxSetCurrent(context_of(device)) : CUDA_ERROR_INVALID_DEVICE; });
}

hipError_t hipDeviceGetName(char* name, int capacity, hipDevice_t device) {
  return serve_hip([&] {
    const CUresult result = cuDeviceGetName(name, capacity, device);
    if (result == CUDA_SUCCESS) std::snprintf(name, static_cast<std::size_t>(capacity), "HIP driver double (no GPU)");
    return result;
  });
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  return serve_hip([&] {
    *properties = {};
    std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s",
                  setting("HIP_DOUBLE_ARCHITECTURE", "gfx90a:sramecc+:xnack-"));
    return cuDeviceTotalMem(&properties->totalGlobalMem, device);
  });
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  return serve_hip([&] {
    const auto as = [&](CUdevice_attribute namesake) { return cuDeviceGetAttribute(value, namesake, device); };
    switch (attribute) {
      case hipDeviceAttributeIntegrated: return as(CU_DEVICE_ATTRIBUTE_INTEGRATED);
      case hipDeviceAttributeCanMapHostMemory: return as(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY);
      case hipDeviceAttributeManagedMemory: return as(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
      case hipDeviceAttributeConcurrentManagedAccess: return as(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
      default: misuse("attribute " + std::to_string(attribute) + " is not modelled"); return CUDA_ERROR_INVALID_VALUE;
    }
  });
}

hipError_t hipDeviceGetPCIBusId(char* id, int capacity, int device) {
  return serve_hip([&] { return cuDeviceGetPCIBusId(id, capacity, device); });
}

hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t device) {
  return serve_hip([&] { return cuDeviceTotalMem(bytes, device); });
}

hipError_t hipDeviceCanAccessPeer(int* possible, int device, int peer) {
  return serve_hip([&] { return cuDeviceCanAccessPeer(possible, device, peer); });
}

hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  return serve_hip([&] { return cuCtxEnablePeerAccess(context_of(peer), flags); });
}

hipError_t hipDevicePrimaryCtxGetState(hipDevice_t device, unsigned* flags, int* active) {
  return serve_hip([&] { return cuDevicePrimaryCtxGetState(device, flags, active); });
}

hipError_t hipDeviceSynchronize() { return serve_hip(cuCtxSynchronize); }
