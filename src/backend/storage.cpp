#include "backend/storage.hpp"

#include "base/cpu/cpu_copy.hpp"
#include "base/os/page_locks.hpp"

namespace mfy {
namespace {

struct LockedPages final : PageStorage {
  LockedPages(Size bytes, Size alignment, int numa_node) : PageStorage(bytes, alignment, numa_node) {
    touch_pages(pages.range());
    why_unlocked = lock_pages(pages.range());
  }
  ~LockedPages() override {
    if (!why_unlocked) unlock_pages(pages.range());
  }
};

}  // namespace

PageStorage::PageStorage(Size bytes, Size alignment, int numa_node) : pages(bytes, alignment, numa_node) {
  size = bytes;
  handle = host = pages.data();
  address = address_of(host);
}

std::unique_ptr<Storage> allocate_locked_pages(Size bytes, Size alignment, int numa_node) {
  return std::make_unique<LockedPages>(bytes, alignment, numa_node);
}

}  // namespace mfy
