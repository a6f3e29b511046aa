#include "survival/heap_faults.hpp"

#include <link.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string_view>

namespace {

constinit std::atomic<std::size_t> countdown{0};  // the allocation that brings it to zero fails
constinit std::atomic<Callers> counted{Callers::all};
constinit std::atomic<Shortage> kind_of_shortage{Shortage::passes};
constinit std::atomic<bool> has_failed{false};
constinit thread_local bool has_set_faults = false;
constinit std::atomic<std::ptrdiff_t> live{0};

/// dladdr would search the symbols too, at several times the cost of the rest of a sweep.
bool is_in_library(const void* code) {
  const auto is_its = [](dl_phdr_info* file, std::size_t, void* address) {
    if (!std::strstr(file->dlpi_name, "libmemferry.so")) return 0;
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) - file->dlpi_addr;
    const auto holds = [=](const ElfW(Phdr) & part) {
      return part.p_type == PT_LOAD && offset - part.p_vaddr < part.p_memsz;
    };
    return std::any_of(file->dlpi_phdr, file->dlpi_phdr + file->dlpi_phnum, holds) ? 1 : -1;
  };
  return dl_iterate_phdr(is_its, const_cast<void*>(code)) == 1;
}

bool is_schedulers_thread() {
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  const std::string_view own = name.data();
  return own == "memferry-progr" || own == "memferry-io" || own == "memferry-copy";
}

bool is_to_fail(const void* caller) {
  if (countdown == 0) return false;
  static thread_local const bool is_schedulers = is_schedulers_thread();
  if (!has_set_faults && !is_schedulers) return false;
  if (counted == Callers::library && !is_in_library(caller)) return false;
  std::size_t left = countdown;
  while (left != 0 && !(left == 1 && kind_of_shortage == Shortage::lasts) &&
         !countdown.compare_exchange_weak(left, left - 1)) {
  }
  if (left == 1) has_failed = true;
  return left == 1;
}

void* allocate(std::size_t size, std::size_t alignment, const void* caller) {
  void* memory = nullptr;
  if (is_to_fail(caller) || posix_memalign(&memory, std::max(alignment, sizeof memory), size) != 0) {
    throw std::bad_alloc();
  }
  live.fetch_add(1, std::memory_order_relaxed);
  return memory;
}

void release(void* memory) {
  if (memory) live.fetch_sub(1, std::memory_order_relaxed);
  std::free(memory);
}

}  // namespace

void fail_heap_allocation(std::size_t skip, Callers callers, Shortage shortage) {
  has_set_faults = true;
  counted = callers;
  kind_of_shortage = shortage;
  countdown = skip + 1;
}

bool stop_heap_faults() {
  countdown = 0;
  return has_failed.exchange(false);
}

std::ptrdiff_t live_heap_allocations() { return live; }

void* operator new(std::size_t size) { return allocate(size, alignof(std::max_align_t), __builtin_return_address(0)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment), __builtin_return_address(0));
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept try {
  return operator new(size);
} catch (const std::bad_alloc&) {
  return nullptr;
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }
