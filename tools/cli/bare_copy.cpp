#include "bare_copy.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "sampling.hpp"
#include "units.hpp"

namespace cli {
namespace {

constexpr std::size_t line = 64;
// Lines that are loaded before any is stored: a load stalls behind a store to the same offset in another page.
constexpr std::size_t block = 4 * line;
constexpr std::size_t balanced_pieces_per_thread = 8;
constexpr std::size_t trial_rounds = 3;

#ifdef __x86_64__
constexpr bool has_non_temporal = true;

// Each takes whole blocks and a destination that starts on a line.
[[gnu::target("avx512f")]] void stream_avx512(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t count = block / sizeof(__m512i);
  for (std::size_t at = 0; at < bytes; at += block) {
    __m512i held[count];
#pragma GCC unroll 16
    for (std::size_t i = 0; i < count; ++i)
      held[i] = _mm512_loadu_si512(reinterpret_cast<const __m512i*>(from + at) + i);
#pragma GCC unroll 16
    for (std::size_t i = 0; i < count; ++i) _mm512_stream_si512(reinterpret_cast<__m512i*>(to + at) + i, held[i]);
  }
}

[[gnu::target("avx")]] void stream_avx(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t count = block / sizeof(__m256i);
  for (std::size_t at = 0; at < bytes; at += block) {
    __m256i held[count];
#pragma GCC unroll 16
    for (std::size_t i = 0; i < count; ++i)
      held[i] = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + at) + i);
#pragma GCC unroll 16
    for (std::size_t i = 0; i < count; ++i) _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at) + i, held[i]);
  }
}

void stream_sse2(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t count = block / sizeof(__m128i);
  for (std::size_t at = 0; at < bytes; at += block) {
    __m128i held[count];
#pragma GCC unroll 16
    for (std::size_t i = 0; i < count; ++i) held[i] = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at) + i);
#pragma GCC unroll 16
    for (std::size_t i = 0; i < count; ++i) _mm_stream_si128(reinterpret_cast<__m128i*>(to + at) + i, held[i]);
  }
}

void stream_blocks(std::byte* to, const std::byte* from, std::size_t bytes) {
  static const auto widest = __builtin_cpu_supports("avx512f") ? stream_avx512
                             : __builtin_cpu_supports("avx")   ? stream_avx
                                                               : stream_sse2;
  widest(to, from, bytes);
  _mm_sfence();
}
#else
constexpr bool has_non_temporal = false;
void stream_blocks(std::byte* to, const std::byte* from, std::size_t bytes) { std::memcpy(to, from, bytes); }
#endif

void copy_non_temporal(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::size_t head = std::min(bytes, (line - reinterpret_cast<std::uintptr_t>(to) % line) % line);
  const std::size_t body = (bytes - head) / block * block;
  std::memcpy(to, from, head);
  stream_blocks(to + head, from + head, body);
  std::memcpy(to + head + body, from + head + body, bytes - head - body);
}

/// The CPUs that this process may use, without the one that the caller is on.
std::vector<std::size_t> other_cpus() {
  std::vector<std::size_t> others;
  cpu_set_t allowed;
  const int here = sched_getcpu();
  if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return others;
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && cpu != static_cast<std::size_t>(here)) others.push_back(cpu);
  }
  return others;
}

}  // namespace

std::string BareMethod::description() const {
  return (non_temporal ? "non-temporal stores on " : "memcpy on ") + std::to_string(threads) +
         (threads == 1 ? " thread" : " threads");
}

BareCopier::BareCopier(BareMethod method) : method_(method), busy_(method.threads - 1) {
  // Linux may start a thread on its parent's CPU, and take longer than a sample to move it.
  cpu_set_t elsewhere;
  CPU_ZERO(&elsewhere);
  for (const std::size_t cpu : other_cpus()) CPU_SET(cpu, &elsewhere);
  try {
    for (std::size_t thread = 1; thread < method.threads; ++thread) {
      helpers_.emplace_back([this, thread] { serve(thread); });
      pthread_setaffinity_np(helpers_.back().native_handle(), sizeof elsewhere, &elsewhere);
    }
  } catch (...) {
    stop();
    throw;
  }
  while (busy_ != 0) std::this_thread::yield();
}

void BareCopier::stop() {
  stopping_ = true;
  for (std::thread& helper : helpers_) helper.join();
}

void BareCopier::copy(Bytes to, ConstBytes from) {
  to_ = to;
  from_ = from;
  next_piece_ = method_.threads;
  busy_ = helpers_.size();
  ++copies_;
  take_pieces(0);
  while (busy_ != 0) std::this_thread::yield();
}

void BareCopier::serve(std::size_t thread) {
  --busy_;
  for (std::size_t served = 0; !stopping_;) {
    if (copies_ == served) {
      std::this_thread::yield();
      continue;
    }
    take_pieces(thread);
    ++served;
    --busy_;
  }
}

void BareCopier::take_pieces(std::size_t thread) {
  const std::size_t pieces = method_.threads * (method_.balanced ? balanced_pieces_per_thread : 1);
  const std::size_t piece = (to_.size() / pieces / (4 * kib) + 1) * 4 * kib;
  for (std::size_t at = thread * piece; at < to_.size(); at = next_piece_++ * piece) {
    const std::size_t bytes = std::min(piece, to_.size() - at);
    if (method_.non_temporal) {
      copy_non_temporal(to_.data() + at, from_.data() + at, bytes);
    } else {
      std::memcpy(to_.data() + at, from_.data() + at, bytes);
    }
  }
}

BareMethod fastest_bare_method(const std::function<double(BareMethod)>& seconds_with) {
  const std::size_t cpus = other_cpus().size() + 1;
  std::vector<BareMethod> methods;
  for (std::size_t threads = 1; threads < 2 * cpus; threads *= 2) {
    for (const bool balanced : {false, true}) {
      if (balanced && threads == 1) continue;
      methods.push_back({std::min(threads, cpus), false, balanced});
      if (has_non_temporal) methods.push_back({std::min(threads, cpus), true, balanced});
    }
  }
  std::vector<sampling::Sampler> trials;
  trials.reserve(methods.size());
  for (const BareMethod method : methods) trials.emplace_back([&seconds_with, method] { return seconds_with(method); });
  const std::vector<sampling::Summary> times = sampling::interleave(trials, trial_rounds);
  const auto best = std::ranges::min_element(times, {}, &sampling::Summary::median);
  return methods[static_cast<std::size_t>(best - times.begin())];
}

}  // namespace cli
