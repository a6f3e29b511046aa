// Compiles only if what memferry declares of CUDA agrees with NVIDIA's headers, of version 13 or later.
#include <cuda.h>
#include <cudaTypedefs.h>

#include "backend/cuda/cuda_abi.hpp"
#include "same_abi.hpp"

using namespace mfy::gpu;
using namespace mfy::cuda;

struct Table : Functions, OwnFunctions {};

#define CHECK(name, version) static_assert(same_call(Table().name.address, PFN_cu##name##_v##version{}));
MFY_CUDA_FUNCTIONS(CHECK)
MFY_LATER_CUDA_FUNCTIONS(CHECK)
static_assert(same_call(Table().MemcpyBatchAsync_12080.address, PFN_cuMemcpyBatchAsync_v12080{}));
static_assert(same_call(Table().MemcpyBatchAsync_13000.address, PFN_cuMemcpyBatchAsync_v13000{}));
static_assert(same_call(Init{}, cuInit) && same_call(DriverGetVersion{}, cuDriverGetVersion));
static_assert(same_call(GetProcAddress{}, cuGetProcAddress_v2));

static_assert(same_copy<Copy2D, CUDA_MEMCPY2D>() && same_copy<Copy3D<1>, CUDA_MEMCPY3D>());
static_assert(offsetof(BatchAttributes, flags) == offsetof(CUmemcpyAttributes, flags));

static_assert(same(Result::success, CUDA_SUCCESS));
static_assert(same(Result::invalid_value, CUDA_ERROR_INVALID_VALUE));
static_assert(same(Result::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY));
static_assert(same(Result::not_initialized, CUDA_ERROR_NOT_INITIALIZED));
static_assert(same(Result::deinitialized, CUDA_ERROR_DEINITIALIZED));
static_assert(same(Result::no_device, CUDA_ERROR_NO_DEVICE));
static_assert(same(Result::invalid_image, CUDA_ERROR_INVALID_IMAGE));
static_assert(same(Result::no_binary_for_gpu, CUDA_ERROR_NO_BINARY_FOR_GPU));
static_assert(same(Result::invalid_code, CUDA_ERROR_INVALID_PTX));
static_assert(same(Result::invalid_source, CUDA_ERROR_INVALID_SOURCE));
static_assert(same(Result::symbol_not_found, CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND));
static_assert(same(Result::operating_system, CUDA_ERROR_OPERATING_SYSTEM));
static_assert(same(Result::not_found, CUDA_ERROR_NOT_FOUND));
static_assert(same(Result::not_ready, CUDA_ERROR_NOT_READY));
static_assert(same(Result::launch_out_of_resources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES));
static_assert(same(Result::peer_access_already_enabled, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED));
static_assert(same(Result::capture_unsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
static_assert(same(Result::initialisation_failed, CUDA_ERROR_SHARED_OBJECT_INIT_FAILED));
static_assert(same(Result::already_registered, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED));
static_assert(same(Result::not_supported, CUDA_ERROR_NOT_SUPPORTED));
static_assert(same(Result::capture_implicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT));
static_assert(same(Result::stub_library, CUDA_ERROR_STUB_LIBRARY));
static_assert(same(Result::unsupported_ptx_version, CUDA_ERROR_UNSUPPORTED_PTX_VERSION));
static_assert(same(Result::not_permitted, CUDA_ERROR_NOT_PERMITTED));
static_assert(same(Result::system_not_ready, CUDA_ERROR_SYSTEM_NOT_READY));
static_assert(same(Result::driver_mismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH));
static_assert(same(Result::compatibility_not_supported, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE));
static_assert(same(MemoryType::host, CU_MEMORYTYPE_HOST));
static_assert(same(MemoryType::device, CU_MEMORYTYPE_DEVICE));
static_assert(same(CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED));
static_assert(same(CaptureStatus::none, CU_STREAM_CAPTURE_STATUS_NONE));
static_assert(same(JitOption::error_log, CU_JIT_ERROR_LOG_BUFFER));
static_assert(same(JitOption::error_log_bytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES));
static_assert(same(FunctionAttribute::max_block_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
static_assert(same(FunctionAttribute::max_dynamic_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
static_assert(same(PointerAttribute::context, CU_POINTER_ATTRIBUTE_CONTEXT));
static_assert(same(PointerAttribute::memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE));
static_assert(same(PointerAttribute::device_address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER));
static_assert(same(PointerAttribute::is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED));
static_assert(same(PointerAttribute::ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL));
static_assert(same(PointerAttribute::range_start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR));
static_assert(same(PointerAttribute::range_size, CU_POINTER_ATTRIBUTE_RANGE_SIZE));
static_assert(same(stream_non_blocking, CU_STREAM_NON_BLOCKING));
static_assert(same(event_untimed, CU_EVENT_DISABLE_TIMING));
static_assert(same(managed_global, CU_MEM_ATTACH_GLOBAL));
static_assert(same(host_portable, CU_MEMHOSTALLOC_PORTABLE));
static_assert(same(host_portable, CU_MEMHOSTREGISTER_PORTABLE));
static_assert(same(host_mapped, CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(same(host_mapped, CU_MEMHOSTREGISTER_DEVICEMAP));
static_assert(same(host_read_only, CU_MEMHOSTREGISTER_READ_ONLY));
static_assert(same(with_legacy_stream, CU_GET_PROC_ADDRESS_LEGACY_STREAM));
static_assert(same(BatchAttributes().source_order, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM));
static_assert(same(integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED));
static_assert(same(can_map_host_memory, CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY));
static_assert(same(managed_memory, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY));
static_assert(same(concurrent_managed_access, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS));
static_assert(same(can_use_host_pointer_for_registered_mem,
                   CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM));
static_assert(same(host_register_supported, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED));
static_assert(same(pageable_memory_access_uses_host_page_tables,
                   CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES));
static_assert(same(read_only_host_register_supported, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED));
