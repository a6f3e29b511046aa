// The system's side of page locks, and mappings that a test cannot get from MappedPages.
// mlock is called raw, as sanitizers replace its wrapper with a function that does nothing.
#pragma once

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/fixtures.hpp"

inline bool uses_mlock(const mf::DeviceInfo& info) {
  return info.backend == mf::Backend::host || info.backend == mf::Backend::opencl;
}

inline bool mlock_raw(std::span<const Byte> bytes) { return syscall(SYS_mlock, bytes.data(), bytes.size()) == 0; }

/// Whether the page that starts at `address` is locked: only then does MS_INVALIDATE fail.
inline bool is_mlocked(Byte* address) { return msync(address, page, MS_ASYNC | MS_INVALIDATE) != 0 && errno == EBUSY; }

/// While it lives, this thread may lock no more than `bytes`, even as root.
class LockLimit {
 public:
  explicit LockLimit(std::size_t bytes) {
    getrlimit(RLIMIT_MEMLOCK, &limit_);
    const rlimit lower{std::min<rlim_t>(bytes, limit_.rlim_max), limit_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_MEMLOCK, &lower), 0);
    syscall(SYS_capget, &header_, rights_.data());
    auto fewer = rights_;
    fewer[0].effective &= ~(1U << CAP_IPC_LOCK);
    EXPECT_EQ(syscall(SYS_capset, &header_, fewer.data()), 0);
  }
  LockLimit(const LockLimit&) = delete;
  LockLimit& operator=(const LockLimit&) = delete;
  ~LockLimit() {
    syscall(SYS_capset, &header_, rights_.data());
    setrlimit(RLIMIT_MEMLOCK, &limit_);
  }

 private:
  rlimit limit_{};
  __user_cap_header_struct header_{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> rights_{};
};

/// A file with these contents, mapped read-only.
class ReadOnlyFile {
 public:
  explicit ReadOnlyFile(std::span<const Byte> contents) {
    const int file = memfd_create("read-only", 0);
    EXPECT_EQ(write(file, contents.data(), contents.size()), std::ssize(contents));
    bytes_ = {static_cast<Byte*>(mmap(nullptr, contents.size(), PROT_READ, MAP_SHARED, file, 0)), contents.size()};
    close(file);
  }
  ReadOnlyFile(const ReadOnlyFile&) = delete;
  ReadOnlyFile& operator=(const ReadOnlyFile&) = delete;
  ~ReadOnlyFile() { munmap(bytes_.data(), bytes_.size()); }

  /// Not const, as a C caller's pointer is not.
  std::span<Byte> span() const { return bytes_; }

 private:
  std::span<Byte> bytes_;
};
