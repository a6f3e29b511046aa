// The loops that copy a run of bytes: through the cache, and past it for each instruction set.
#pragma once

#include <cstring>
#include <span>

#include "base/checked.hpp"

namespace mfy {

void copy_without_string_moves(std::byte* to, const std::byte* from, Size bytes);

/// memcpy, but for one cliff. From about 2 KiB it uses the CPU's string move, which on AMD's Zen 3 takes over ten times
/// as long if the destination lies just after the source within a page, as a large malloc does after aligned memory.
inline void copy_cached(std::byte* to, const std::byte* from, Size bytes) {
  if (bytes > 2 * kib && (address_of(to) - address_of(from) - 1) % (4 * kib) < 31) [[unlikely]] {
    return copy_without_string_moves(to, from, bytes);
  }
  std::memcpy(to, from, bytes);  // NOLINT(clang-analyzer-core.NonNullParamChecker): the route choice rules that out
}

struct CopyLoop {
  const char* name;
  /// Any size and alignment. The stores are visible to other threads and to devices on return.
  void (*copy)(std::byte* to, const std::byte* from, Size bytes);
  /// The same for one of many runs, whose stores are visible only after end_streaming.
  void (*copy_unfenced)(std::byte* to, const std::byte* from, Size bytes);
};

inline void end_streaming() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#elif defined(__aarch64__)
  asm volatile("dmb oshst" ::: "memory");  // the outer domain includes devices
#endif
}

#if defined(__aarch64__)
/// One cache line, past the cache. No intrinsic stands for STNP.
inline void stream_line_with_neon(std::byte* to, const std::byte* from) {
  using Line = std::byte[cache_line];
  static_assert(cache_line == 64);
  asm("ldp q0, q1, [%[from]]\n\tldp q2, q3, [%[from], #32]\n\tstnp q0, q1, [%[to]]\n\tstnp q2, q3, [%[to], #32]"
      : "=m"(*reinterpret_cast<Line*>(to))
      : [to] "r"(to), [from] "r"(from), "m"(*reinterpret_cast<const Line*>(from))
      : "v0", "v1", "v2", "v3");
}
#endif

/// The loops that this CPU can run, fastest first. The last one is portable.
std::span<const CopyLoop> streaming_loops();

}  // namespace mfy
