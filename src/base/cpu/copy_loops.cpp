#include "base/cpu/copy_loops.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace mfy {
namespace {

void copy_portable(std::byte* to, const std::byte* from, Size bytes) { std::memcpy(to, from, bytes); }

#if defined(__x86_64__) || defined(__aarch64__)

constexpr Size streamed_step = 4 * cache_line;

/// `loop` needs a destination on a line boundary and whole strides; memcpy does the two ends.
template <auto loop>
void copy_around(std::byte* to, const std::byte* from, Size bytes) {
  const Size head = std::min(bytes, round_up(address_of(to), cache_line) - address_of(to));
  const Size body = round_down(bytes - head, streamed_step);
  std::memcpy(to, from, head);
  loop(to + head, from + head, body);
  std::memcpy(to + head + body, from + head + body, bytes - head - body);
}

template <auto stream>
void copy_streaming(std::byte* to, const std::byte* from, Size bytes) {
  copy_around<stream>(to, from, bytes);
  end_streaming();
}

#endif

#if defined(__aarch64__)

void stream_neon(std::byte* to, const std::byte* from, Size bytes) {
  for (Size at = 0; at < bytes; at += cache_line) stream_line_with_neon(to + at, from + at);
}

#elif defined(__x86_64__)

/// The CPU's own prefetcher starts afresh on each page, after a few misses. Asking for one line of each step, into the
/// second-level cache, is enough to have it running by then.
void prefetch_next_page(const std::byte* from, Size bytes_left) {
  constexpr Size page = 4 * kib;
  if (bytes_left > page) __builtin_prefetch(from + page, 0, 2);
}

[[gnu::target("avx512f")]] void stream_avx512(std::byte* to, const std::byte* from, Size bytes) {
  for (Size at = 0; at < bytes; at += streamed_step) {
    prefetch_next_page(from + at, bytes - at);
    auto* out = reinterpret_cast<__m512i*>(to + at);
    const __m512i a = _mm512_loadu_si512(from + at);
    const __m512i b = _mm512_loadu_si512(from + at + cache_line);
    const __m512i c = _mm512_loadu_si512(from + at + 2 * cache_line);
    const __m512i d = _mm512_loadu_si512(from + at + 3 * cache_line);
    _mm512_stream_si512(out, a);
    _mm512_stream_si512(out + 1, b);
    _mm512_stream_si512(out + 2, c);
    _mm512_stream_si512(out + 3, d);
  }
}

[[gnu::target("avx2")]] void stream_avx2(std::byte* to, const std::byte* from, Size bytes) {
  for (Size at = 0; at < bytes; at += cache_line) {
    if (at % streamed_step == 0) prefetch_next_page(from + at, bytes - at);
    const auto* in = reinterpret_cast<const __m256i*>(from + at);
    auto* out = reinterpret_cast<__m256i*>(to + at);
    const __m256i low = _mm256_loadu_si256(in);
    const __m256i high = _mm256_loadu_si256(in + 1);
    _mm256_stream_si256(out, low);
    _mm256_stream_si256(out + 1, high);
  }
}

[[gnu::target("avx2")]] void store_avx2(std::byte* to, const std::byte* from, Size bytes) {
  for (Size at = 0; at < bytes; at += 2 * cache_line) {
    const auto* in = reinterpret_cast<const __m256i*>(from + at);
    auto* out = reinterpret_cast<__m256i*>(to + at);
    const __m256i a = _mm256_loadu_si256(in);
    const __m256i b = _mm256_loadu_si256(in + 1);
    const __m256i c = _mm256_loadu_si256(in + 2);
    const __m256i d = _mm256_loadu_si256(in + 3);
    _mm256_store_si256(out, a);
    _mm256_store_si256(out + 1, b);
    _mm256_store_si256(out + 2, c);
    _mm256_store_si256(out + 3, d);
  }
}

#endif

}  // namespace

void copy_without_string_moves(std::byte* to, const std::byte* from, Size bytes) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return copy_around<store_avx2>(to, from, bytes);
#endif
  copy_portable(to, from, bytes);
}

std::span<const CopyLoop> streaming_loops() {
#if defined(__x86_64__)
  static constexpr std::array<CopyLoop, 3> loops{{{"avx512", copy_streaming<stream_avx512>, copy_around<stream_avx512>},
                                                  {"avx2", copy_streaming<stream_avx2>, copy_around<stream_avx2>},
                                                  {"portable", copy_portable, copy_portable}}};
  return std::span(loops).subspan(__builtin_cpu_supports("avx512f") ? 0 : __builtin_cpu_supports("avx2") ? 1 : 2);
#elif defined(__aarch64__)
  static constexpr std::array<CopyLoop, 2> loops{
      {{"neon", copy_streaming<stream_neon>, copy_around<stream_neon>}, {"portable", copy_portable, copy_portable}}};
  return loops;
#else
  static constexpr std::array<CopyLoop, 1> loops{{{"portable", copy_portable, copy_portable}}};
  return loops;
#endif
}

}  // namespace mfy
