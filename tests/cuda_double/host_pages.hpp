// What the double needs from the operating system's memory manager. Nothing here uses the driver's mutex.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cuda_double {

/// Every byte of fresh memory.
inline constexpr unsigned char junk_byte = 0xA5;

std::size_t page_size();

constexpr std::uintptr_t round_up(std::uintptr_t value, std::size_t unit) { return (value + unit - 1) / unit * unit; }

/// Host memory full of junk, aligned to at least 256 bytes. Large sizes cost nothing until written.
class Storage {
 public:
  /// With `own_pages`, no other object shares a page with it. Throws std::bad_alloc.
  Storage(std::size_t size, bool own_pages);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  std::byte* data() const { return data_; }

 private:
  void* allocation_ = nullptr;
  std::size_t mapped_size_ = 0;  // 0 when the allocation is from the heap
  std::byte* data_ = nullptr;
};

/// Addresses that fault when touched and that nothing else in the process will get. Throws std::bad_alloc.
std::uintptr_t reserve_addresses(std::size_t size);

enum class Protection { none, read, read_write };

/// The weakest protection among the range's pages; `none` if one is unmapped.
Protection protection_of(std::uintptr_t begin, std::size_t size);
/// Whether the first page is a shared mapping of a named file, other than shared memory. Linux 6.5 and later refuse to
/// pin such pages for writing.
bool is_shared_with_a_file(std::uintptr_t begin);
bool is_mapped(const void* begin, std::size_t size);

}  // namespace cuda_double
