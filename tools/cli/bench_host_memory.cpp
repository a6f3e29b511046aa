// How much host memory a copy needs beyond its source and destination.
#include <algorithm>
#include <future>

#include "bench_run.hpp"
#include "host_memory.hpp"

namespace cli {
namespace {

// Megabytes of fresh memory take longer than this to touch and give back.
constexpr std::chrono::microseconds polling_interval{200};

/// The kernel's own peak would be exact, but it covers the process's whole life and not every system can reset it.
std::size_t resident_growth_during(const std::function<void()>& work) {
  const std::size_t before = resident_bytes();
  std::size_t peak = before;
  std::future<void> working = std::async(std::launch::async, work);
  while (working.wait_for(polling_interval) == std::future_status::timeout) peak = std::max(peak, resident_bytes());
  working.get();
  return std::max(peak, resident_bytes()) - before;
}

}  // namespace

void measure_host_memory(BenchRun& run, std::size_t bytes) {
  run.announce(Work::host_memory, bytes);
  const HeapBytes heap(bytes);
  const Bytes host = heap.span();
  const mf::Buffer<std::byte> buffer = run.device.allocate<std::byte>(bytes);
  // Where device memory is host memory, its own pages must be resident before the count starts.
  run.stream.fill(buffer, std::byte{1});
  run.stream.sync();

  const auto measure = [&](mf::CopyOptions options) {
    const std::uint64_t seed = run.fresh_data(host);
    run.device.trim();
    HostMemoryRow row{.bytes = bytes};
    row.extra_bytes = resident_growth_during([&] {
      row.route = run.stream.copy(host, buffer, options).route;
      run.verify("memferry", seed, host, [&] { run.stream.copy(buffer, host, options); });
    });
    row.staging_bytes = run.device.stats().staging_bytes;
    run.result.host_memory.push_back(row);
    return row.route;
  };
  if (measure({}) != mf::Route::staged && can_stage(run.stream, host, buffer)) measure({.route = mf::Route::staged});
}

}  // namespace cli
