#include "survival/heap_faults.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

namespace {

constinit thread_local std::size_t countdown = 0;  // the allocation that brings it to zero fails
constinit thread_local Callers counted = Callers::all;
constinit thread_local Shortage kind_of_shortage = Shortage::passes;
constinit thread_local bool has_failed = false;
constinit std::atomic<std::ptrdiff_t> live{0};

bool is_in_library(const void* code) {
  Dl_info found{};
  return dladdr(code, &found) != 0 && std::strstr(found.dli_fname, "libmemferry.so");
}

void* allocate(std::size_t size, std::size_t alignment, const void* caller) {
  void* memory = nullptr;
  const bool counts = countdown != 0 && (counted == Callers::all || is_in_library(caller));
  const bool fails = counts && countdown == 1;
  if (counts && !(fails && kind_of_shortage == Shortage::lasts)) --countdown;
  has_failed = has_failed || fails;
  if (fails || posix_memalign(&memory, std::max(alignment, sizeof memory), size) != 0) {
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
  countdown = skip + 1;
  counted = callers;
  kind_of_shortage = shortage;
}

bool stop_heap_faults() {
  countdown = 0;
  return std::exchange(has_failed, false);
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
