// Standard allocators, so that a container is pinned, or aligned for import, from birth.
#pragma once

#include <memferry/device.hpp>

#include <algorithm>
#include <new>

namespace memferry {
namespace detail {

/// The allocation's reference is left with the pointer.
inline void* allocate_pinned(const Device& device, std::size_t count, std::size_t size, std::size_t alignment) {
  auto options = sized<mfy_allocate_options>();
  options.memory = MFY_MEMORY_PINNED;
  options.alignment = alignment;
  mfy_buffer block;
  const mfy_status status = mfy_allocate(device.c_handle(), std::max<std::size_t>(count, 1), size, &options, &block);
  // Containers and their users expect this type.
  if (status == MFY_ERROR_OUT_OF_MEMORY || status == MFY_ERROR_OVER_BUDGET || status == MFY_ERROR_OUT_OF_RANGE) {
    struct OutOfMemory : std::bad_alloc {
      const char* what() const noexcept override { return cause.what(); }
      std::runtime_error cause{mfy_last_error()};
    };
    throw OutOfMemory();
  }
  check(status);
  void* data = nullptr;
  mfy_buffer_data(block, &data);
  return data;
}

inline void free_pinned(const Device& device, void* data) noexcept {
  mfy_buffer block;
  if (mfy_find_buffer(device.c_handle(), data, &block) != MFY_OK) return;  // in a forked child
  mfy_buffer_release(block);
  mfy_buffer_release(block);
}

}  // namespace detail

/// Takes pinned memory from a device's pool, aligned for import too. `device.pin(container)` then costs no driver call,
/// and keeps the memory alive by itself. Throws std::bad_alloc when memory or the budget runs out.
template <class T>
class PinnedAllocator {
 public:
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  PinnedAllocator(const Device& device) : device_(device), alignment_(device.info().import_alignment) {}
  // Containers may still use an allocator that they have moved from, so a move is a copy.
  PinnedAllocator(const PinnedAllocator&) = default;
  PinnedAllocator& operator=(const PinnedAllocator&) = default;
  template <class U>
  PinnedAllocator(const PinnedAllocator<U>& other) noexcept : device_(other.device_), alignment_(other.alignment_) {}

  [[nodiscard]] T* allocate(std::size_t count) const {
    return static_cast<T*>(detail::allocate_pinned(device_, count, sizeof(T), std::max(alignment_, alignof(T))));
  }
  void deallocate(T* data, std::size_t) const noexcept { detail::free_pinned(device_, data); }

  friend bool operator==(const PinnedAllocator&, const PinnedAllocator&) = default;

 private:
  template <class U>
  friend class PinnedAllocator;
  Device device_;
  std::size_t alignment_;
};

/// Takes ordinary host memory at the alignment that a device needs to share it.
template <class T>
class ImportAllocator {
 public:
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  ImportAllocator(const Device& device) : alignment_(device.info().import_alignment) {}
  template <class U>
  ImportAllocator(const ImportAllocator<U>& other) noexcept : alignment_(other.alignment_) {}

  [[nodiscard]] T* allocate(std::size_t count) const {
    if (count > PTRDIFF_MAX / sizeof(T)) throw std::bad_array_new_length();
    return static_cast<T*>(::operator new(count * sizeof(T), alignment()));
  }
  void deallocate(T* data, std::size_t) const noexcept { ::operator delete(data, alignment()); }

  friend bool operator==(const ImportAllocator&, const ImportAllocator&) = default;

 private:
  template <class U>
  friend class ImportAllocator;
  std::align_val_t alignment() const {
    return std::align_val_t{std::max({alignment_, alignof(T), alignof(std::max_align_t)})};
  }
  std::size_t alignment_;
};

}  // namespace memferry
