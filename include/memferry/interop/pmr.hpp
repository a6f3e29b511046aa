// The allocators of memferry/allocators.hpp as polymorphic memory resources.
#pragma once

#include <memferry/allocators.hpp>

#include <memory_resource>

namespace memferry {

/// Pinned memory from a device's pool, aligned for import too.
class PinnedResource final : public std::pmr::memory_resource {
 public:
  explicit PinnedResource(const Device& device) : device_(device), alignment_(device.info().import_alignment) {}

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    return detail::allocate_pinned(device_, bytes, 1, std::max(alignment, alignment_));
  }
  void do_deallocate(void* data, std::size_t, std::size_t) override { detail::free_pinned(device_, data); }
  bool do_is_equal(const memory_resource& other) const noexcept override {
    const auto* pinned = dynamic_cast<const PinnedResource*>(&other);
    return pinned != nullptr && pinned->device_ == device_;
  }

  Device device_;
  std::size_t alignment_;
};

/// Memory from `upstream` at the alignment that a device needs to share it.
class ImportResource final : public std::pmr::memory_resource {
 public:
  explicit ImportResource(const Device& device, memory_resource* upstream = std::pmr::get_default_resource())
      : upstream_(upstream), alignment_(device.info().import_alignment) {}

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    return upstream_->allocate(bytes, std::max(alignment, alignment_));
  }
  void do_deallocate(void* data, std::size_t bytes, std::size_t alignment) override {
    upstream_->deallocate(data, bytes, std::max(alignment, alignment_));
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  memory_resource* upstream_;
  std::size_t alignment_;
};

}  // namespace memferry
