// Allocating and uploading, with nothing cached.
#include <algorithm>
#include <thread>

#include "bench_run.hpp"
#include "host_memory.hpp"

namespace cli {
namespace {

// A virtual machine hands free pages back to its host within this time, and they then fill several times more slowly.
constexpr std::chrono::seconds idle_until_cold{4};
// Each costs that wait.
constexpr std::size_t most_cold_samples = 3;

}  // namespace

void measure_fresh(BenchRun& run, Work work, std::size_t bytes) {
  run.announce(work, bytes);
  const HeapBytes heap(bytes);
  const Bytes host = heap.span();
  std::uint64_t seed = 0;
  Row row{work, Direction::upload, bytes, mf::Route::none, std::string("allocation, ") + run.plain->upload_calls(), {}};

  // Each returns the seconds that it took, and frees its buffer outside that time.
  const auto ours = [&](bool verify) {
    mf::Buffer<std::byte> buffer;
    const double seconds = sampling::seconds_of([&] {
      buffer = run.device.allocate<std::byte>(bytes);
      row.route = run.stream.copy(host, buffer).route;
      run.stream.sync();
    });
    if (verify) run.verify("memferry", seed, host, [&] { run.stream.copy(buffer, host); });
    buffer = {};
    run.device.trim();
    return seconds;
  };
  const auto plain = [&](bool verify) {
    std::unique_ptr<PlainBuffer> buffer;
    const double seconds = sampling::seconds_of([&] {
      buffer = run.plain->allocate(bytes);
      buffer->upload(host);
    });
    if (verify) run.verify(row.baseline, seed, host, [&] { buffer->download(host); });
    return seconds;
  };

  // New data for each, as one side's fresh memory may be what the other has just freed.
  seed = run.fresh_data(host);
  ours(true);
  seed = run.fresh_data(host);
  plain(true);

  if (run.timed) {
    const bool cold = work == Work::fresh_cold;
    const auto sampler_of = [cold](const auto& side) {
      return [cold, &side] {
        if (cold) {
          std::this_thread::sleep_for(idle_until_cold);
        } else {
          side(false);
        }
        return side(false);
      };
    };
    const std::size_t rounds = cold ? std::min(run.options.samples, most_cold_samples) : run.options.samples;
    const std::vector<sampling::Summary> times = sampling::interleave({sampler_of(ours), sampler_of(plain)}, rounds);
    row.times = RowTimes{times[0], times[1]};
  }
  run.result.rows.push_back(std::move(row));
}

}  // namespace cli
