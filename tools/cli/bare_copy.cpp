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
// Several pieces for each thread, so that one slow thread does not set the time.
constexpr std::size_t pieces_per_thread = 8;
constexpr std::size_t trial_rounds = 3;

#ifdef __x86_64__
constexpr bool has_non_temporal = true;

// Each takes whole lines and an aligned destination.
[[gnu::target("avx512f")]] void stream_avx512(std::byte* to, const std::byte* from, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += sizeof(__m512i)) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to + at), _mm512_loadu_si512(from + at));
  }
}

[[gnu::target("avx")]] void stream_avx(std::byte* to, const std::byte* from, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += sizeof(__m256i)) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at),
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + at)));
  }
}

void stream_sse2(std::byte* to, const std::byte* from, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at), _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  }
}

void stream_lines(std::byte* to, const std::byte* from, std::size_t bytes) {
  static const auto widest = __builtin_cpu_supports("avx512f") ? stream_avx512
                             : __builtin_cpu_supports("avx")   ? stream_avx
                                                               : stream_sse2;
  widest(to, from, bytes);
  _mm_sfence();
}
#else
constexpr bool has_non_temporal = false;
void stream_lines(std::byte* to, const std::byte* from, std::size_t bytes) { std::memcpy(to, from, bytes); }
#endif

void copy_non_temporal(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::size_t head = std::min(bytes, (line - reinterpret_cast<std::uintptr_t>(to) % line) % line);
  const std::size_t body = (bytes - head) / line * line;
  std::memcpy(to, from, head);
  stream_lines(to + head, from + head, body);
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
    while (helpers_.size() + 1 < method.threads) {
      pthread_setaffinity_np(helpers_.emplace_back([this] { serve(); }).native_handle(), sizeof elsewhere, &elsewhere);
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
  next_piece_ = 0;
  busy_ = helpers_.size();
  ++copies_;
  take_pieces();
  while (busy_ != 0) std::this_thread::yield();
}

void BareCopier::serve() {
  --busy_;
  for (std::size_t served = 0; !stopping_;) {
    if (copies_ == served) {
      std::this_thread::yield();
      continue;
    }
    take_pieces();
    ++served;
    --busy_;
  }
}

void BareCopier::take_pieces() {
  // One thread copies all at once, which lets memcpy choose its own way for the size.
  const std::size_t pieces = method_.threads == 1 ? 1 : method_.threads * pieces_per_thread;
  const std::size_t piece = (to_.size() / pieces / (4 * kib) + 1) * 4 * kib;
  for (std::size_t at = next_piece_++ * piece; at < to_.size(); at = next_piece_++ * piece) {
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
    methods.push_back({std::min(threads, cpus), false});
    if (has_non_temporal) methods.push_back({std::min(threads, cpus), true});
  }
  std::vector<sampling::Sampler> trials;
  trials.reserve(methods.size());
  for (const BareMethod method : methods) trials.emplace_back([&seconds_with, method] { return seconds_with(method); });
  const std::vector<sampling::Summary> times = sampling::interleave(trials, trial_rounds);
  const auto best = std::ranges::min_element(times, {}, &sampling::Summary::median);
  return methods[static_cast<std::size_t>(best - times.begin())];
}

}  // namespace cli
