// VMA's virtual block, which hands out offsets and needs no Vulkan driver, behind the mutex that threads need.
#define VMA_IMPLEMENTATION
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_DYNAMIC_VULKAN_FUNCTIONS 0
#define VMA_STATS_STRING_ENABLED 0
#include <vk_mem_alloc.h>

#include <mutex>

#include "pool_workloads.hpp"

namespace bench {
namespace {

struct VirtualBlock {
  VirtualBlock() {
    VmaVirtualBlockCreateInfo info{};
    info.size = 16 * gib;
    verify(vmaCreateVirtualBlock(&info, &handle) == VK_SUCCESS, "VMA can be set up");
  }
  ~VirtualBlock() { vmaDestroyVirtualBlock(handle); }

  std::mutex mutex;  // guards the block
  VmaVirtualBlock handle = VK_NULL_HANDLE;
};

struct VmaClient {
  std::shared_ptr<VirtualBlock> pool;

  VmaVirtualAllocation allocate(std::size_t bytes) const {
    VmaVirtualAllocationCreateInfo request{};
    request.size = (bytes + 255) / 256 * 256;  // aligns every block as memferry does, and spares VMA the padding
    VmaVirtualAllocation block = VK_NULL_HANDLE;
    const std::lock_guard lock(pool->mutex);
    if (vmaVirtualAllocate(pool->handle, &request, &block, nullptr) != VK_SUCCESS) throw std::bad_alloc();
    return block;
  }
  void free(VmaVirtualAllocation& block) const {
    const std::lock_guard lock(pool->mutex);
    vmaVirtualFree(pool->handle, std::exchange(block, VK_NULL_HANDLE));
  }
  Location locate(VmaVirtualAllocation block) const {
    VmaVirtualAllocationInfo info{};
    vmaGetVirtualAllocationInfo(pool->handle, block, &info);
    return {0, info.offset};
  }
};

}  // namespace

Contender vma_pool() {
  return contender("VMA", [client = VmaClient{std::make_shared<VirtualBlock>()}] { return client; });
}

Contender unshared_vma_pool() {
  return contender("VMA, one a thread", [] { return VmaClient{std::make_shared<VirtualBlock>()}; });
}

}  // namespace bench
