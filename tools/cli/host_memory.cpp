#include "host_memory.hpp"

#include <sys/mman.h>

#include <fstream>
#include <limits>
#include <stdexcept>

#include "units.hpp"

namespace cli {
namespace {

constexpr std::size_t huge_page = 2 * mib;

/// From a line such as "VmRSS:  1234 kB".
std::optional<std::size_t> bytes_listed(const char* path, std::string_view label) {
  std::ifstream file(path);
  for (std::string word; file >> word; file.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (std::size_t count = 0; word == label && file >> count) return count * kib;
  }
  return std::nullopt;
}

}  // namespace

HugePages::HugePages(std::size_t size) {
  std::size_t room = size + 2 * huge_page;  // for a whole page at each end
  void* start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  madvise(start, room, MADV_HUGEPAGE);
  mapping_ = {static_cast<std::byte*>(start), room};
  aligned_ = {static_cast<std::byte*>(std::align(huge_page, size, start, room)), size};
}

HugePages::~HugePages() { munmap(mapping_.data(), mapping_.size()); }

std::size_t available_host_bytes() { return bytes_listed("/proc/meminfo", "MemAvailable:").value_or(SIZE_MAX); }

std::size_t resident_bytes() {
  if (const auto bytes = bytes_listed("/proc/self/status", "VmRSS:")) return *bytes;
  throw std::runtime_error("cannot read the process's resident size from /proc/self/status");
}

}  // namespace cli
