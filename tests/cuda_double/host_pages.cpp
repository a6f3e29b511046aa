#include "host_pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

namespace cuda_double {
namespace {

constexpr std::size_t least_alignment = 256;
constexpr std::size_t largest_heap_storage = std::size_t{1} << 20;
// Large storage is one file of junk, mapped copy-on-write again and again. The cap keeps the number of mappings well
// below the kernel's default limit.
constexpr std::size_t tile_size = std::size_t{8} << 20;
constexpr std::size_t largest_storage = std::size_t{128} << 30;
// Up to this size, faulting the pages in is cheaper than reading the process's memory map.
[[maybe_unused]] constexpr std::size_t largest_populated_probe = std::size_t{1} << 20;

int create_junk_file() {
  const int file = memfd_create("cuda-double-junk", MFD_CLOEXEC);
  if (file < 0) throw std::bad_alloc();
  void* view = ftruncate(file, tile_size) == 0 ? mmap(nullptr, tile_size, PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  if (view == MAP_FAILED) {
    close(file);
    throw std::bad_alloc();
  }
  std::memset(view, junk_byte, tile_size);
  munmap(view, tile_size);
  return file;
}

void* map_junk(std::size_t size) {
  static const int file = create_junk_file();
  auto* begin = reinterpret_cast<std::byte*>(reserve_addresses(size));
  for (std::size_t offset = 0; offset < size; offset += tile_size) {
    if (mmap(begin + offset, std::min(tile_size, size - offset), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0) == MAP_FAILED) {
      munmap(begin, size);
      throw std::bad_alloc();
    }
  }
  return begin;
}

Protection protection_from_memory_map(std::uintptr_t begin, std::uintptr_t end) {
  std::FILE* map = std::fopen("/proc/self/maps", "re");
  if (map == nullptr) return Protection::none;
  Protection weakest = Protection::read_write;
  std::uintptr_t low = 0;
  std::uintptr_t high = 0;
  char rights[5] = {};
  while (begin < end && std::fscanf(map, "%" SCNxPTR "-%" SCNxPTR " %4s%*[^\n]", &low, &high, rights) == 3) {
    if (high <= begin) continue;
    if (low > begin || rights[0] != 'r') break;
    if (rights[1] != 'w') weakest = Protection::read;
    begin = high;
  }
  std::fclose(map);
  return begin < end ? Protection::none : weakest;
}

/// Far cheaper than reading the memory map.
bool is_private_and_resident(std::uintptr_t address) {
  const int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  std::uint64_t entry = 0;
  const bool known = pread(file, &entry, sizeof entry, static_cast<off_t>(address / page_size() * sizeof entry)) > 0;
  close(file);
  constexpr std::uint64_t resident = std::uint64_t{1} << 63;
  constexpr std::uint64_t file_or_shared = std::uint64_t{1} << 61;
  return known && (entry & (resident | file_or_shared)) == resident;
}

}  // namespace

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

Storage::Storage(std::size_t size, bool own_pages) {
  if (size > largest_storage) throw std::bad_alloc();
  if (size > largest_heap_storage) {
    mapped_size_ = round_up(size, page_size());
    allocation_ = map_junk(mapped_size_);
    data_ = static_cast<std::byte*>(allocation_);
    return;
  }
  // Real drivers pack small allocations together, so these do not start on a page.
  const std::size_t offset = own_pages ? least_alignment : 0;
  const std::size_t padded = own_pages ? round_up(offset + size, page_size()) : size;
  if (posix_memalign(&allocation_, own_pages ? page_size() : least_alignment, padded) != 0) throw std::bad_alloc();
  std::memset(allocation_, junk_byte, padded);
  data_ = static_cast<std::byte*>(allocation_) + offset;
}

Storage::~Storage() {
  if (mapped_size_ != 0) {
    munmap(allocation_, mapped_size_);
  } else {
    std::free(allocation_);
  }
}

std::uintptr_t reserve_addresses(std::size_t size) {
  void* begin = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (begin == MAP_FAILED) throw std::bad_alloc();
  return reinterpret_cast<std::uintptr_t>(begin);
}

Protection protection_of(std::uintptr_t begin, std::size_t size) {
#ifdef MADV_POPULATE_WRITE
  const std::size_t lead = begin % page_size();
  if (size <= largest_populated_probe &&
      madvise(reinterpret_cast<void*>(begin - lead), lead + size, MADV_POPULATE_WRITE) == 0) {
    return Protection::read_write;
  }
#endif
  return protection_from_memory_map(begin, begin + size);
}

bool is_shared_with_a_file(std::uintptr_t begin) {
  if (is_private_and_resident(begin)) return false;
  std::FILE* map = std::fopen("/proc/self/maps", "re");
  if (map == nullptr) return false;
  bool found = false;
  char line[512] = {};
  while (std::fgets(line, sizeof line, map) != nullptr) {
    std::uintptr_t low = 0;
    std::uintptr_t high = 0;
    char rights[5] = {};
    if (std::sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s", &low, &high, rights) != 3 || high <= begin) continue;
    found = low <= begin && rights[3] == 's' && !std::strstr(line, " /dev/") && !std::strstr(line, " /memfd:") &&
            !std::strstr(line, " /SYSV");
    break;
  }
  std::fclose(map);
  return found;
}

bool is_mapped(const void* begin, std::size_t size) {
  const auto address = reinterpret_cast<std::uintptr_t>(begin);
  const std::size_t lead = address % page_size();
  // An asynchronous msync does nothing on Linux except fail on a hole.
  return msync(reinterpret_cast<void*>(address - lead), lead + size, MS_ASYNC) == 0;
}

}  // namespace cuda_double
