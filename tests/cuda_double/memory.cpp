// Allocating, registering and describing memory. By default no function here waits for queued work.
#include <cstring>

#include "address_space.hpp"
#include "call.hpp"
#include "capture.hpp"
#include "contexts.hpp"
#include "host_pages.hpp"

namespace cuda_double {
namespace {

// Device allocations get the promised alignment and never more.
constexpr std::size_t device_alignment = 256;

std::shared_ptr<Context> context_for_allocation() {
  auto context = healthy_context();
  refuse_if_unsafe();
  return context;
}

std::size_t free_memory(const Device& device) {
  return device.total_memory - std::min(device.total_memory, device.used_memory);
}

std::uintptr_t place_alias(const Block& block) {
  return place_on_device(block.extent, page_size(), block.host_begin % page_size());
}

std::uintptr_t allocate(BlockKind kind, std::shared_ptr<Context> owner, std::size_t size, bool aliased) {
  auto block = std::make_shared<Block>();
  block->kind = kind;
  block->owner = std::move(owner);
  block->size = block->extent = size;
  block->storage = std::make_shared<Storage>(size, kind != BlockKind::device);
  block->data = block->storage->data();
  if (kind == BlockKind::device) {
    block->base = block->device_begin = place_on_device(size, 2 * device_alignment, device_alignment);
  } else {
    block->base = block->host_begin = reinterpret_cast<std::uintptr_t>(block->data);
    // The system can hand out addresses that were freed without being unregistered.
    require(!first_overlap(block->host_begin, size).block, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    block->device_begin = aliased ? place_alias(*block) : block->host_begin;
  }
  add_block(block);
  return block->base;
}

void release(std::uintptr_t address, BlockKind kind, BlockKind other_kind) {
  context_for_allocation();
  if (address == 0) return;
  synchronize_implicitly();
  const auto block = view_at(address).block;
  require(block && block->base == address && (block->kind == kind || block->kind == other_kind));
  require_success(block->owner->fault);
  remove_block(block);
}

bool all_devices_use_host_pointers() {
  for (Device& device : driver().devices) {
    if (device.attributes[CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM] == 0) return false;
  }
  return true;
}

void register_range(std::uintptr_t address, std::size_t size, unsigned flags) {
  constexpr unsigned accepted_flags =  // IOMEMORY is left out: no memory here is I/O memory
      CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_READ_ONLY;
  const auto context = context_for_allocation();
  const auto has = [&](CUdevice_attribute attribute) { return attribute_of(context->device, attribute) != 0; };
  const bool read_only = (flags & CU_MEMHOSTREGISTER_READ_ONLY) != 0;
  require(has(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED), CUDA_ERROR_NOT_SUPPORTED);
  require((flags & ~accepted_flags) == 0 && address != 0 && size != 0 && size <= UINTPTR_MAX - address);
  require(!read_only || has(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED), CUDA_ERROR_NOT_SUPPORTED);

  const Protection protection = protection_of(address, size);
  require(protection != Protection::none);
  const std::size_t unit = driver().settings.ranges == CudaDoubleRanges::page_rounded ? page_size() : 1;
  const std::uintptr_t begin = address - address % unit;
  const std::size_t extent = round_up(address + size, unit) - begin;
  if (const auto other = first_overlap(begin, extent).block) {
    require(other->kind == BlockKind::registered);
    throw Refusal{CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED};
  }
  require(protection == Protection::read_write || read_only ||
          has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES));
  require(size <= driver().settings.max_registration);
  require(read_only || !is_shared_with_a_file(address));

  auto block = std::make_shared<Block>();
  block->kind = BlockKind::registered;
  block->owner = context;
  block->base = address;
  block->size = size;
  block->host_begin = begin;
  block->extent = extent;
  block->data = reinterpret_cast<std::byte*>(begin);
  block->device_begin = all_devices_use_host_pointers() ? begin : place_alias(*block);
  block->portable = (flags & CU_MEMHOSTREGISTER_PORTABLE) != 0;
  block->mapped = (flags & CU_MEMHOSTREGISTER_DEVICEMAP) != 0;
  block->read_only = read_only || protection == Protection::read;
  add_block(block);
}

/// 0 if the current context's kernels cannot reach the block.
CUdeviceptr device_pointer(const View& view, std::uintptr_t address) {
  const auto context = current_context_or_null();
  if (!context || !is_reachable(*context, {view.block, view.block->device_begin})) return 0;
  return view.block->device_begin + (address - view.begin);
}

template <class Value>
bool put(void* output, Value value) {
  std::memcpy(output, &value, sizeof value);
  return true;
}

bool put_address(void* output, CUdeviceptr address) { return put(output, address) && address != 0; }

/// Writes one attribute. Returns false if it is an address that does not exist, which is written as null.
/// The header gives booleans no type, so they are written as one byte: wider outputs must be zeroed first.
bool describe(void* output, CUpointer_attribute attribute, const View& view, std::uintptr_t address) {
  require(output != nullptr);
  const Block* block = view.block.get();
  const bool known = block != nullptr;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: {
      if (!known || block->real_owner == CudaDoubleOwner::no_context) return put(output, std::uintptr_t{0});
      // No context has an odd handle, so the other one cannot be made current.
      return put(output, reinterpret_cast<std::uintptr_t>(handle_of(*block->owner)) + (block->real_owner ? 1 : 0));
    }
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: {
      if (!known) return put(output, 0U);
      const bool on_device = block->kind == BlockKind::device || block->kind == BlockKind::managed;
      return put<unsigned>(output, on_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST);
    }
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return put_address(output, known ? device_pointer(view, address) : address);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      if (!known) return put_address(output, address);
      return put_address(output, block->host_begin == 0 ? 0 : block->host_begin + (address - view.begin));
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: return put<unsigned long long>(output, known ? block->id : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return put(output, known ? block->owner->device : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return put(output, known && block->kind == BlockKind::managed);
    case CU_POINTER_ATTRIBUTE_MAPPED: return put(output, known);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: return put(output, false);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return put(output, std::uintptr_t{0});
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return !known || put<CUdeviceptr>(output, view.begin);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return !known || put(output, block->extent);
    default: throw Refusal{CUDA_ERROR_INVALID_VALUE};
  }
}

}  // namespace
}  // namespace cuda_double

using namespace cuda_double;

CUresult cuMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return serve("cuMemGetInfo", [&] {
    const Device& device = device_at(healthy_context()->device);
    require(free_bytes != nullptr && total_bytes != nullptr);
    *free_bytes = free_memory(device);
    *total_bytes = device.total_memory;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return serve("cuMemAlloc", [&] {
    const auto context = context_for_allocation();
    require(address != nullptr && size != 0);
    require(size <= free_memory(device_at(context->device)), CUDA_ERROR_OUT_OF_MEMORY);
    *address = allocate(BlockKind::device, context, size, false);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  return serve("cuMemAllocManaged", [&] {
    const auto context = context_for_allocation();
    require(attribute_of(context->device, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY) != 0, CUDA_ERROR_NOT_SUPPORTED);
    require(address != nullptr && size != 0 && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
    *address = allocate(BlockKind::managed, context, size, false);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return serve("cuMemFree", [&] { release(address, BlockKind::device, BlockKind::managed); });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return serve("cuMemGetAddressRange", [&] {
    healthy_context();
    const auto block = view_at(address).block;
    require(block && (block->kind == BlockKind::device || block->kind == BlockKind::managed), CUDA_ERROR_NOT_FOUND);
    if (base != nullptr) *base = block->base;
    if (size != nullptr) *size = block->size;
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned flags) {
  return serve("cuMemHostAlloc", [&] {
    constexpr unsigned accepted = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
    const auto context = context_for_allocation();
    require(pointer != nullptr && (flags & ~accepted) == 0);
    const bool aliased = (flags & CU_MEMHOSTALLOC_WRITECOMBINED) != 0;
    *pointer = size == 0 ? nullptr : reinterpret_cast<void*>(allocate(BlockKind::pinned, context, size, aliased));
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return serve("cuMemFreeHost",
               [&] { release(reinterpret_cast<std::uintptr_t>(pointer), BlockKind::pinned, BlockKind::pinned); });
}

CUresult cuMemHostRegister(void* pointer, size_t size, unsigned flags) {
  return serve("cuMemHostRegister", [&] { register_range(reinterpret_cast<std::uintptr_t>(pointer), size, flags); });
}

CUresult cuMemHostUnregister(void* pointer) {
  return serve("cuMemHostUnregister", [&] {
    refuse_if_unsafe();
    synchronize_implicitly();
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    const auto block = view_at(address).block;
    require(block != nullptr, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    require(block->kind == BlockKind::registered && block->base == address);
    require_success(block->owner->fault);
    remove_block(block);
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* result, void* pointer, unsigned flags) {
  return serve("cuMemHostGetDevicePointer", [&] {
    healthy_context();
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    const View view = view_at(address);
    require(result != nullptr && flags == 0 && view.block && view.begin == view.block->host_begin);
    const CUdeviceptr on_device = device_pointer(view, address);
    require(on_device != 0);
    *result = on_device;
  });
}

CUresult cuPointerGetAttribute(void* output, CUpointer_attribute attribute, CUdeviceptr address) {
  return serve("cuPointerGetAttribute", [&] {
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) current_context();
    const View view = view_at(address);
    require(view.block && describe(output, attribute, view, address));
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** outputs, CUdeviceptr address) {
  return serve("cuPointerGetAttributes", [&] {
    require(count != 0 && attributes != nullptr && outputs != nullptr);
    const View view = view_at(address);
    for (unsigned i = 0; i < count; ++i) describe(outputs[i], attributes[i], view, address);
  });
}
