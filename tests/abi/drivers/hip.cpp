// Compiles only if what memferry declares of HIP agrees with AMD's headers.
#define __HIP_DISABLE_CPP_FUNCTIONS__  // NOLINT(bugprone-reserved-identifier): leaves out most overloads
#include <hip/hip_runtime_api.h>
#if __has_include(<hip/hiprtc.h>)
#include <hip/hiprtc.h>
#endif

#include "backend/hip/hip_abi.hpp"
#include "same_abi.hpp"

using namespace mfy::gpu;
using namespace mfy::hip;

struct Table : Functions, OwnFunctions {};

/// Picks the C function from among its overloads.
template <class... Ours, class Theirs>
constexpr bool same_function(Function<Ours...> ours, Theirs theirs) {
  return same_call(ours.address, theirs);
}

#define CHECK(member, symbol) static_assert(same_function(Table().member, hip##symbol));
MFY_HIP_FUNCTIONS(CHECK)
static_assert(same_call(Table().GetLastError, hipGetLastError) && same_call(RuntimeGetVersion{}, hipRuntimeGetVersion));

#if __has_include(<hip/hiprtc.h>)
#define CHECK_COMPILER(name) static_assert(same_call(CompilerFunctions().name, hiprtc##name));
MFY_HIPRTC_FUNCTIONS(CHECK_COMPILER)
#endif

static_assert(same_copy<Copy2D, hip_Memcpy2D>() && same_copy<Copy3D<0>, HIP_MEMCPY3D>());
static_assert(offsetof(DeviceProperties, architecture) == offsetof(hipDeviceProp_tR0600, gcnArchName));
static_assert(HIP_VERSION / 10'000'000 == HIP_VERSION_MAJOR && HIP_VERSION / 100'000 % 100 == HIP_VERSION_MINOR);

static_assert(same(Result::success, hipSuccess));
static_assert(same(Result::invalid_value, hipErrorInvalidValue));
static_assert(same(Result::out_of_memory, hipErrorOutOfMemory));
static_assert(same(Result::not_initialized, hipErrorNotInitialized));
static_assert(same(Result::deinitialized, hipErrorDeinitialized));
static_assert(same(Result::no_device, hipErrorNoDevice));
static_assert(same(Result::invalid_image, hipErrorInvalidImage));
static_assert(same(Result::no_binary_for_gpu, hipErrorNoBinaryForGpu));
static_assert(same(Result::invalid_code, hipErrorInvalidKernelFile));
static_assert(same(Result::invalid_source, hipErrorInvalidSource));
static_assert(same(Result::symbol_not_found, hipErrorSharedObjectSymbolNotFound));
static_assert(same(Result::operating_system, hipErrorOperatingSystem));
static_assert(same(Result::not_found, hipErrorNotFound));
static_assert(same(Result::not_ready, hipErrorNotReady));
static_assert(same(Result::launch_out_of_resources, hipErrorLaunchOutOfResources));
static_assert(same(Result::peer_access_already_enabled, hipErrorPeerAccessAlreadyEnabled));
static_assert(same(Result::capture_unsupported, hipErrorStreamCaptureUnsupported));
static_assert(same(Result::initialisation_failed, hipErrorSharedObjectInitFailed));
static_assert(same(PointerAttribute::host_address, HIP_POINTER_ATTRIBUTE_HOST_POINTER));
static_assert(same(Result::already_registered, hipErrorHostMemoryAlreadyRegistered));
static_assert(same(Result::not_supported, hipErrorNotSupported));
static_assert(same(Result::capture_implicit, hipErrorStreamCaptureImplicit));
static_assert(same(Result::invalid_configuration, hipErrorInvalidConfiguration));
static_assert(same(MemoryType::host, hipMemoryTypeHost));
static_assert(same(MemoryType::device, hipMemoryTypeDevice));
static_assert(same(MemoryType::unknown, hipMemoryTypeUnregistered));
static_assert(same(CaptureMode::relaxed, hipStreamCaptureModeRelaxed));
static_assert(same(CaptureStatus::none, hipStreamCaptureStatusNone));
static_assert(same(FunctionAttribute::max_block_threads, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
static_assert(same(FunctionAttribute::max_dynamic_shared_bytes, HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
static_assert(same(PointerAttribute::context, HIP_POINTER_ATTRIBUTE_CONTEXT));
static_assert(same(PointerAttribute::memory_type, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE));
static_assert(same(PointerAttribute::device_address, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER));
static_assert(same(PointerAttribute::is_managed, HIP_POINTER_ATTRIBUTE_IS_MANAGED));
static_assert(same(PointerAttribute::ordinal, HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL));
static_assert(same(PointerAttribute::range_start, HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR));
static_assert(same(PointerAttribute::range_size, HIP_POINTER_ATTRIBUTE_RANGE_SIZE));
static_assert(same(stream_non_blocking, hipStreamNonBlocking));
static_assert(same(event_untimed, hipEventDisableTiming));
static_assert(same(managed_global, hipMemAttachGlobal));
static_assert(same(host_portable, hipHostMallocPortable));
static_assert(same(host_portable, hipHostRegisterPortable));
static_assert(same(host_mapped, hipHostMallocMapped));
static_assert(same(host_mapped, hipHostRegisterMapped));
static_assert(same(event_release_to_system, hipEventReleaseToSystem));
static_assert(same(host_coherent, hipHostMallocCoherent));
static_assert(same(integrated, hipDeviceAttributeIntegrated));
static_assert(same(can_map_host_memory, hipDeviceAttributeCanMapHostMemory));
static_assert(same(managed_memory, hipDeviceAttributeManagedMemory));
static_assert(same(concurrent_managed_access, hipDeviceAttributeConcurrentManagedAccess));
