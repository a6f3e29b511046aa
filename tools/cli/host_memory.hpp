// The command's own host memory, and what the system says about memory.
#pragma once

#include <memory>

#include "bytes.hpp"

namespace cli {

/// Memory as a user's program has it: from the heap, with no care for alignment or page size. Not cleared.
class HeapBytes {
 public:
  explicit HeapBytes(std::size_t size) : data_(new std::byte[size]), size_(size) {}
  Bytes span() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<std::byte[]> data_;
  std::size_t size_;
};

/// Zeroed memory on transparent huge pages, where the system grants them.
class HugePages {
 public:
  explicit HugePages(std::size_t size);
  HugePages(const HugePages&) = delete;
  HugePages& operator=(const HugePages&) = delete;
  ~HugePages();
  Bytes span() const { return aligned_; }

 private:
  Bytes mapping_;
  Bytes aligned_;
};

/// What can still be used without swapping; SIZE_MAX if the system does not say.
std::size_t available_host_bytes();
/// Of this process. Throws if the system does not say.
std::size_t resident_bytes();

}  // namespace cli
