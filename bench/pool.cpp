// Allocating and freeing device memory through streams.
#include <cmath>
#include <random>

#include "pool_workloads.hpp"

namespace bench {
namespace {

struct StreamClient {
  mf::Stream stream;
  bool has_addresses;

  mf::Buffer<std::byte> allocate(std::size_t bytes) const { return stream.allocate<std::byte>(bytes); }
  static void free(mf::Buffer<std::byte>& block) { block = {}; }
  Location locate(const mf::Buffer<std::byte>& block) const {
    const mf::NativeBuffer native = stream.native(block);
    const auto handle = reinterpret_cast<std::uintptr_t>(native.handle);
    return has_addresses ? Location{0, handle} : Location{handle, native.offset};
  }
};

Trace make_trace(std::size_t live, std::size_t steps) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> exponent(8, 22);
  Trace trace{live, std::vector<Trace::Step>(live + steps)};
  for (std::size_t i = 0; i < trace.steps.size(); ++i) {
    trace.steps[i].slot = static_cast<std::uint32_t>(i < live ? i : random() % live);
    trace.steps[i].bytes = static_cast<std::uint32_t>(std::exp2(exponent(random)));
  }
  return trace;
}

std::size_t peak_live_bytes(const Trace& trace) {
  std::vector<std::size_t> sizes(trace.live);
  std::size_t live = 0;
  std::size_t peak = 0;
  for (const auto [slot, bytes] : trace.steps) {
    live = live + bytes - std::exchange(sizes[slot], bytes);
    peak = std::max(peak, live);
  }
  return peak;
}

std::vector<Contender> peers() {
  std::vector<Contender> found;
#ifdef BENCH_WITH_UMF
  found.push_back(umf_pool());
#endif
#ifdef BENCH_WITH_VMA
  found.push_back(vma_pool());
  found.push_back(unshared_vma_pool());
#endif
  return found;
}

/// Measures every pool on one thread and on two. Ours is the first.
void compare_pools(const Run& run, const std::string& work, const std::vector<Contender>& pools, Target target,
                   const std::function<double(const Contender&, unsigned threads)>& sample) {
  std::vector<sampling::Sampler> samplers;
  for (const Contender& pool : pools) {
    for (const unsigned threads : {1U, 2U}) samplers.emplace_back([&, threads] { return sample(pool, threads); });
  }
  const auto seconds = sampling::interleave(samplers, run.rounds());
  const auto timing = [&](std::size_t pool, unsigned threads) {
    return Timing{pools[pool].name, seconds[2 * pool + threads - 1]};
  };
  if (pools.size() == 1) skip(work + ", one thread", "neither UMF nor VMA was found at build time");
  for (std::size_t peer = 1; peer < pools.size(); ++peer) {
    run.compare(work + ", one thread", timing(0, 1), timing(peer, 1), target);
  }
  for (std::size_t pool = 0; pool < pools.size(); ++pool) {
    run.compare(work + ", two threads", timing(pool, 2), {"one thread", timing(pool, 1).seconds},
                cost_within(pool == 0 ? 1.3 : 0));
  }
}

void measure_on(Run& run, const mf::Device& device) {
  run.begin("Pools: one allocation and one free", device);
  const bool has_slabs = device.info().backend != mf::Backend::opencl;
  std::vector<Contender> pools = peers();
  pools.insert(pools.begin(), contender("memferry", [=] { return StreamClient{device.stream(), has_slabs}; }));
  const Contender& ours = pools.front();
  const std::size_t live = run.scaled(1000, 20);

  // First, while the device's statistics hold nothing else.
  const Trace long_trace = make_trace(live, run.scaled(500'000, 1000));
  for (const Contender& pool : pools) pool.check(long_trace);
  const mf::MemoryStats stats = device.stats().device;
  const auto ratio = [](std::size_t a, std::size_t b) { return static_cast<double>(a) / static_cast<double>(b); };
  run.count("trace, peak reserved / live", ratio(stats.peak_reserved, peak_live_bytes(long_trace)), "x",
            has_slabs ? 1.25 : 1.3);
  run.count("trace, requests to the driver", 100 * ratio(stats.driver_allocations, long_trace.steps.size()), "%",
            has_slabs ? std::nullopt : std::optional(0.5));

  const std::size_t pairs = run.scaled(200'000, 500);
  const Trace trace = make_trace(live, 2 * pairs);
  compare_pools(run, "hot", pools, speedup_of(1),
                [&](const Contender& pool, unsigned n) { return pool.hot(pairs, n); });
  compare_pools(run, "trace", pools, speedup_of(1.5),
                [&](const Contender& pool, unsigned threads) { return pool.trace(trace, threads); });

  const Trace crowded = make_trace(10 * live, 2 * pairs);
  const std::string work = "trace, " + std::to_string(crowded.live) + " live blocks";
  if (peak_live_bytes(crowded) > device.info().memory_bytes / 2) return skip(work, "the device is too small");
  const auto seconds = sampling::interleave(
      {[&] { return ours.trace(crowded, 1); }, [&] { return ours.trace(trace, 1); }}, run.rounds());
  run.compare(work, {ours.name, seconds[0]}, {std::to_string(live) + " live", seconds[1]}, cost_within(1.5));
}

}  // namespace

void pool_group(Run& run) {
  // OpenCL's pool keeps whole buffers, so the host stands in for the devices whose pools carve slabs.
  if (mf::Device::open(run.device()).info().backend == mf::Backend::opencl) measure_on(run, mf::Device::open("host"));
  measure_on(run, mf::Device::open(run.device()));
}

}  // namespace bench
