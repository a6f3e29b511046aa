// Allocating, registering, describing, copying and filling memory.
#include <cstring>

#include "cuda_double/address_space.hpp"
#include "frame.hpp"

namespace hip_double {
namespace {

CUdeviceptr* as_address(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }

void write_attribute(void* output, hipPointer_attribute attribute, std::uintptr_t address) {
  const auto put = [=](auto value) { std::memcpy(output, &value, sizeof value); };
  const View view = view_at(address);
  const Block* const block = view.block.get();
  switch (attribute) {
    case HIP_POINTER_ATTRIBUTE_HOST_POINTER:
      return put(block && block->host_begin != 0 ? block->host_begin + (address - view.begin) : 0);
    case HIP_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (!block && version() < 60'200'000)
        violation("this version crashes when it is asked the type of ordinary memory");
      return put(!block                             ? hipMemoryTypeUnregistered
                 : block->kind == BlockKind::device ? hipMemoryTypeDevice
                                                    : hipMemoryTypeHost);
    case HIP_POINTER_ATTRIBUTE_IS_MANAGED: return put(block && block->kind == BlockKind::managed);
    case HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return put(block ? block->owner->device : hipInvalidDeviceId);
    case HIP_POINTER_ATTRIBUTE_DEVICE_POINTER: return put(block ? block->device_begin + (address - view.begin) : 0);
    case HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR: return put(block ? block->base : 0);
    case HIP_POINTER_ATTRIBUTE_RANGE_SIZE: return put(static_cast<std::uint32_t>(block ? block->size : 0));
    default: return;
  }
}

bool is_registered(const char* address) {
  const std::lock_guard lock(driver().mutex);
  const auto block = view_at(native(address)).block;
  return block && block->kind != BlockKind::device;
}

/// The members that the 2D and 3D copies of both vendors name alike.
template <class Theirs, class Ours>
Theirs translated(const Ours& given) {
  Theirs copy{};  // NOLINT(bugprone-invalid-enum-default-initialization): both are set next
  copy.srcMemoryType = static_cast<CUmemorytype>(given.srcMemoryType);
  copy.dstMemoryType = static_cast<CUmemorytype>(given.dstMemoryType);
  copy.srcDevice = native(given.srcDevice);
  copy.dstDevice = native(given.dstDevice);
  std::tie(copy.srcHost, copy.srcXInBytes, copy.srcY, copy.srcPitch) =
      std::tie(given.srcHost, given.srcXInBytes, given.srcY, given.srcPitch);
  std::tie(copy.dstHost, copy.dstXInBytes, copy.dstY, copy.dstPitch) =
      std::tie(given.dstHost, given.dstXInBytes, given.dstY, given.dstPitch);
  std::tie(copy.WidthInBytes, copy.Height) = std::tie(given.WidthInBytes, given.Height);
  return copy;
}

}  // namespace
}  // namespace hip_double

using namespace hip_double;

hipError_t hipHostRegister(void* pointer, size_t size, unsigned flags) {
  return serve_hip([&] {
    const auto* first = static_cast<const char*>(pointer);
    if (is_registered(first) || is_registered(first + size - 1)) misuse("host memory was registered twice");
    return cuMemHostRegister(pointer, size, flags | CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  });
}

hipError_t hipDrvPointerGetAttributes(unsigned count, hipPointer_attribute* attributes, void** outputs,
                                      hipDeviceptr_t address) {
  return serve_hip([&] {
    return serve("cuPointerGetAttributes", [&] {
      require(count != 0 && address != nullptr);
      for (unsigned i = 0; i < count; ++i) write_attribute(outputs[i], attributes[i], native(address));
    });
  });
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t* base, size_t* size, hipDeviceptr_t address) {
  return serve_hip([&] {
    return serve("cuMemGetAddressRange", [&] {
      const auto block = view_at(native(address)).block;
      require(block != nullptr, CUDA_ERROR_NOT_FOUND);
      *as_address(base) = block->kind == BlockKind::registered ? 0 : block->base;
      *size = block->size;
    });
  });
}

hipError_t hipDrvMemcpy3DAsync(const HIP_MEMCPY3D* given, hipStream_t stream) {
  auto copy = translated<CUDA_MEMCPY3D>(*given);
  std::tie(copy.srcZ, copy.srcLOD, copy.srcHeight) = std::tie(given->srcZ, given->srcLOD, given->srcHeight);
  std::tie(copy.dstZ, copy.dstLOD, copy.dstHeight) = std::tie(given->dstZ, given->dstLOD, given->dstHeight);
  copy.Depth = given->Depth;
  return serve_hip([&] { return cuMemcpy3DAsync(&copy, native(stream)); });
}

hipError_t hipMemcpyParam2DAsync(const hip_Memcpy2D* given, hipStream_t stream) {
  const auto copy = translated<CUDA_MEMCPY2D>(*given);
  return serve_hip([&] { return cuMemcpy2DAsync(&copy, native(stream)); });
}

hipError_t hipMalloc(void** pointer, size_t size) {
  return serve_hip([&] { return cuMemAlloc(as_address(pointer), size); });
}

hipError_t hipMallocManaged(void** pointer, size_t size, unsigned flags) {
  return serve_hip([&] { return cuMemAllocManaged(as_address(pointer), size, flags); });
}

hipError_t hipFree(void* pointer) {
  return serve_hip([&] { return cuMemFree(native(pointer)); });
}

hipError_t hipHostMalloc(void** pointer, size_t size, unsigned flags) {
  return serve_hip([&] { return cuMemHostAlloc(pointer, size, flags & ~unsigned{hipHostMallocCoherent}); });
}

hipError_t hipHostFree(void* pointer) {
  return serve_hip([&] { return cuMemFreeHost(pointer); });
}

hipError_t hipHostUnregister(void* pointer) {
  return serve_hip([&] { return cuMemHostUnregister(pointer); });
}

hipError_t hipHostGetDevicePointer(void** found, void* pointer, unsigned flags) {
  return serve_hip([&] { return cuMemHostGetDevicePointer(as_address(found), pointer, flags); });
}

hipError_t hipMemcpyDtoH(void* to, hipDeviceptr_t from, size_t size) {
  return serve_hip([&] { return cuMemcpyDtoH(to, native(from), size); });
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, const void* from, size_t size, hipStream_t stream) {
  return serve_hip([&] { return cuMemcpyHtoDAsync(native(to), from, size, native(stream)); });
}

hipError_t hipMemcpyDtoHAsync(void* to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
  return serve_hip([&] { return cuMemcpyDtoHAsync(to, native(from), size, native(stream)); });
}

hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
  return serve_hip([&] { return cuMemcpyDtoDAsync(native(to), native(from), size, native(stream)); });
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t count, hipStream_t stream) {
  return serve_hip([&] { return cuMemsetD8Async(native(to), value, count, native(stream)); });
}

hipError_t hipMemsetD16Async(hipDeviceptr_t to, unsigned short value, size_t count, hipStream_t stream) {
  return serve_hip([&] { return cuMemsetD16Async(native(to), value, count, native(stream)); });
}

hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count, hipStream_t stream) {
  return serve_hip([&] { return cuMemsetD32Async(native(to), static_cast<unsigned>(value), count, native(stream)); });
}
