#include <algorithm>
#include <fstream>
#include <tuple>

#include "bench_run.hpp"
#include "host_memory.hpp"
#include "plot.hpp"

namespace cli {
namespace {

/// Why the sides' buffers of this size do not fit together, if they do not.
std::optional<std::string> why_too_large(const mf::Device& device, std::size_t bytes) {
  const mf::DeviceInfo info = device.info();
  if (bytes > info.max_buffer_bytes) return "the largest buffer is " + size_text(info.max_buffer_bytes);
  if (bytes > info.memory_bytes / 2) return "two such buffers exceed the device's " + size_text(info.memory_bytes);
  const std::size_t limit = device.limits().device_bytes;
  if (bytes > limit) return "the limit on device memory is " + size_text(limit);
  const std::size_t copies_on_host = lives_in_host_memory(info) ? 5 : 3;  // with one to spare
  const std::size_t available = available_host_bytes();
  if (bytes > available / copies_on_host) return "the host has only " + size_text(available) + " available";
  return std::nullopt;
}

/// Returns the sizes that fit, and notes the others as skipped.
std::vector<std::size_t> fitting_sizes(BenchRun& run) {
  std::vector<std::size_t> sizes;
  for (const std::size_t bytes : run.options.sizes) {
    const std::optional<std::string> why = why_too_large(run.device, bytes);
    if (!why) {
      sizes.push_back(bytes);
      continue;
    }
    if (sizes.empty()) {
      throw std::runtime_error("cannot measure " + size_text(bytes) + " on " + run.result.device.name + ": " + *why);
    }
    for (const Work work : all_works) {
      if (run.wants(work)) run.result.skipped.push_back({work, bytes, *why});
    }
  }
  return sizes;
}

void check_written(const std::ostream& file, const std::string& path) {
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

}  // namespace

BenchRun::BenchRun(const BenchOptions& given)
    : options(given),
      device(mf::Device::open(given.device)),
      stream(device.stream()),
      plain(plain_driver_for(device)),
      result{device.info(), {}, {}, {}},
      timed(!is_simulated(result.device)),
      works_(given.works) {}

bool BenchRun::wants(Work work) const { return std::ranges::count(works_, work) > 0; }

void BenchRun::drop(Work work, std::size_t bytes, std::string reason) {
  if (std::erase(works_, work) > 0) result.skipped.push_back({work, bytes, std::move(reason)});
}

void BenchRun::announce(Work work, std::size_t bytes) {
  progress_.show("measuring " + std::string(name_of(work)) + ", " + size_text(bytes));
}

std::uint64_t BenchRun::fresh_data(Bytes bytes) {
  randomise(bytes, ++seeds_);
  return seeds_;
}

void BenchRun::verify(std::string_view who, std::uint64_t seed, Bytes host,
                      const std::function<void()>& download) const {
  std::ranges::fill(host, std::byte{0});
  download();
  if (const auto at = first_difference(host, seed)) {
    throw std::runtime_error("a copy of " + size_text(host.size()) + " by " + std::string(who) + " differs at byte " +
                             std::to_string(*at) + "; run `memferry check --device " + result.device.name + "`");
  }
}

bool can_stage(const mf::Stream& stream, ConstBytes host, const mf::Buffer<std::byte>& buffer) {
  try {
    stream.copy(host, buffer, {.route = mf::Route::staged});
    stream.sync();
    return true;
  } catch (const mf::Error& error) {
    if (error.code() != mf::ErrorCode::unsupported && error.code() != mf::ErrorCode::over_budget) throw;
    return false;
  }
}

BenchResult bench(const BenchOptions& options) {
  BenchRun run(options);
  const std::vector<std::size_t> sizes = fitting_sizes(run);
  if (options.plot) {
    if (!run.timed) throw std::runtime_error(run.result.device.name + " is simulated, and has no rates to plot");
    check_written(std::ofstream(*options.plot, std::ios::app), *options.plot);  // now, and not a minute from now
  }
  if (!run.timed) run.drop(Work::ring, sizes.back(), "it is measured beside a real device only");
  if (run.result.device.kind != mf::DeviceKind::cpu) run.drop(Work::bare, sizes.back(), "the device is not a CPU");
  if (run.result.device.kind == mf::DeviceKind::cpu) run.drop(Work::link, sizes.back(), "a CPU has no link");
  for (const Work work : {Work::link, Work::staged, Work::bare, Work::ring}) {
    if (sizes.back() < large_from) run.drop(work, sizes.back(), "it is measured from " + size_text(large_from));
  }
  // First, while the process holds nothing from earlier copies that could hide what one needs.
  if (run.wants(Work::host_memory)) measure_host_memory(run, sizes.back());
  for (const std::size_t bytes : sizes) {
    measure_pageable(run, bytes);
    run.device.trim();
    if (run.wants(Work::pinned)) measure_pinned(run, bytes);
    run.device.trim();
  }
  if (run.wants(Work::ring)) measure_ring(run, sizes.back());
  for (const Work work : {Work::fresh_warm, Work::fresh_cold}) {
    if (run.wants(work)) measure_fresh(run, work, sizes.back());
  }
  std::ranges::sort(run.result.rows, {}, [](const Row& row) { return std::tuple(row.work, row.direction, row.bytes); });
  if (options.plot) {
    std::ofstream file(*options.plot);
    write_plot(file, run.result);
    check_written(file.flush(), *options.plot);
  }
  return std::move(run.result);
}

}  // namespace cli
