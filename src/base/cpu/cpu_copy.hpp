// Copies and fills by the CPU, on several threads when they are large.
#pragma once

#include <atomic>
#include <cstring>
#include <span>

#include "base/cpu/copy_loops.hpp"

namespace mfy {

// Below this, one thread is done before a second one has taken its first piece.
inline constexpr Size parallel_copy_from = 512 * kib;

// With a 32 MiB last-level cache, cached stores win up to 8 MiB and streaming stores from 16 MiB.
inline constexpr Size default_streaming_from = 12 * mib;
extern std::atomic<Size> streaming_from;

using CopyFunction = void (*)(std::byte* to, const std::byte* from, Size bytes);
/// The best loop for runs of this size, on one thread. `streams`: they are part of a copy too large for the cache.
CopyFunction run_copier(Size bytes, bool streams);

/// A copy between ranges that do not overlap, cut into tasks. `whole` is the size of the transfer that it is part of:
/// when that is too large for the cache, the stores bypass it.
class ContiguousTasks {
 public:
  ContiguousTasks(std::byte* to, const std::byte* from, Size bytes, Size whole);
  Size count() const { return divide_up(lead_ + bytes_, step_); }
  void operator()(Size task) const;

 private:
  std::byte* to_;
  const std::byte* from_;
  Size bytes_;
  CopyFunction copy_;
  Size step_;
  Size lead_;  // what the first task lacks of a whole step
};

void cpu_copy_large(std::byte* to, const std::byte* from, Size bytes);

/// Copies between ranges that do not overlap. It cannot fail.
inline void cpu_copy(std::byte* to, const std::byte* from, Size bytes) {
  if (bytes < parallel_copy_from) {
    copy_cached(to, from, bytes);
  } else {
    cpu_copy_large(to, from, bytes);
  }
}

/// Repeats `pattern` over `bytes`, which is a multiple of its size.
void cpu_fill(std::byte* to, Size bytes, std::span<const std::byte> pattern);

/// Makes fresh pages resident, on several threads. Locking does the same on one.
void touch_pages(Range pages);

}  // namespace mfy
