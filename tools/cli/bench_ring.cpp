// The host's half of a staged upload: how fast the ring fills.
//
// On a GPU a copy engine empties the ring and costs the CPUs nothing. The nearest thing without one is the host device
// with its stream stalled: an upload that fits the ring then returns when it has filled it, and nothing else has run.
#include <algorithm>
#include <bit>
#include <future>

#include "bare_copy.hpp"
#include "bench_run.hpp"
#include "host_memory.hpp"

namespace cli {
namespace {

// One stream's ring is at most this large, and at most half of the staging limit.
constexpr std::size_t largest_ring = 16 * mib;
// A stall ends by itself, or an upload that did not fit after all would wait for ever.
constexpr std::chrono::seconds longest_stall{5};
// One filling is too short for a sample.
constexpr std::size_t fillings_per_sample = 8;

double seconds_to_fill(const mf::Stream& stream, ConstBytes from, const mf::Buffer<std::byte>& to) {
  std::promise<void> release;
  const auto began = std::make_shared<std::promise<void>>();
  std::future<void> stalled = began->get_future();
  const auto stall = [began, released = release.get_future().share()](const mf::Grid&) {
    began->set_value();
    if (released.wait_for(longest_stall) == std::future_status::timeout) {
      throw std::runtime_error("the upload did not fit the staging ring");
    }
  };
  // Not Stream::call: an upload waits for such a function, which might write its source.
  stream.launch(mf::Kernel({.name = "stall", .host = stall}), 1);
  stream.flush();
  stalled.wait();
  const double seconds = sampling::seconds_of([&] { stream.copy(from, to, {.route = mf::Route::staged}); });
  release.set_value();
  stream.sync();
  return seconds;
}

/// Walks through a source, so that each filling reads memory and not the cache, as in a large upload.
class Parts {
 public:
  Parts(ConstBytes source, std::size_t part) : source_(source), part_(part) {}

  /// The mean of several fillings.
  template <class Fill>
  double sample(const Fill& fill) {
    fill(next());
    double seconds = 0;
    for (std::size_t i = 0; i < fillings_per_sample; ++i) seconds += fill(next());
    return seconds / fillings_per_sample;
  }

 private:
  ConstBytes next() { return source_.subspan(taken_++ % (source_.size() / part_) * part_, part_); }

  ConstBytes source_;
  std::size_t part_;
  std::size_t taken_ = 0;
};

}  // namespace

void measure_ring(BenchRun& run, std::size_t bytes) {
  const mf::Device cpu = mf::Device::open("host");
  const mf::Limits limits = cpu.limits();
  const std::size_t room = std::min(limits.staging_bytes, limits.pinned_bytes / 2) / 2;
  const std::size_t ring_bytes = std::min({bytes, largest_ring, std::bit_floor(room)});
  if (ring_bytes < large_from) return run.drop(Work::ring, bytes, "the limits leave too small a ring");
  run.announce(Work::ring, ring_bytes);

  const HeapBytes source(bytes);
  const Bytes first = source.span().first(ring_bytes);
  run.fresh_data(source.span());
  const mf::Stream stream = cpu.stream();
  const mf::Buffer<std::byte> buffer = cpu.allocate<std::byte>(ring_bytes);
  const HugePages bare_ring(ring_bytes);
  const HugePages bare_buffer(ring_bytes);

  Parts parts(source.span(), ring_bytes);
  const auto ours = [&] {
    return parts.sample([&](ConstBytes part) { return seconds_to_fill(stream, part, buffer); });
  };
  const auto bare_with = [&](BareMethod method) {
    BareCopier copier(method);
    return parts.sample([&](ConstBytes part) {
      const double seconds = sampling::seconds_of([&] { copier.copy(bare_ring.span(), part); });
      copier.copy(bare_buffer.span(), bare_ring.span());  // emptying it disturbs the caches, as on memferry's side
      return seconds;
    });
  };
  const BareMethod best = fastest_bare_method(bare_with);
  const auto times = sampling::interleave({ours, [&] { return bare_with(best); }}, run.options.samples);

  std::uint64_t seed = run.fresh_data(first);
  seconds_to_fill(stream, first, buffer);
  run.verify("memferry", seed, first, [&] { stream.copy(buffer, first); });
  seed = run.fresh_data(first);
  BareCopier(best).copy(bare_ring.span(), first);
  run.verify(best.description(), seed, first, [&] { std::ranges::copy(bare_ring.span(), first.begin()); });
  run.result.rows.push_back(
      {Work::ring, Direction::upload, ring_bytes, mf::Route::staged, best.description(), RowTimes{times[0], times[1]}});
}

}  // namespace cli
