// One run of `memferry bench`, as its measurements share it.
#pragma once

#include "bench.hpp"
#include "plain_driver.hpp"
#include "progress.hpp"

namespace cli {

/// Below this, neither threads nor a ring have anything to gain, so `staged`, `bare` and `ring` are not measured.
inline constexpr std::size_t large_from = mib;

struct BenchRun {
  explicit BenchRun(const BenchOptions& given);

  bool wants(Work work) const;
  /// Notes why a wanted work is left out, from now on.
  void drop(Work work, std::size_t bytes, std::string reason);
  void announce(Work work, std::size_t bytes);
  /// Fills `bytes` with data that nothing has held before, and returns its seed.
  std::uint64_t fresh_data(Bytes bytes);
  /// Throws unless `download` puts the data of `seed` into `host`, which is wiped first.
  void verify(std::string_view who, std::uint64_t seed, Bytes host, const std::function<void()>& download) const;

  const BenchOptions& options;
  mf::Device device;
  mf::Stream stream;
  std::unique_ptr<PlainDriver> plain;
  BenchResult result;
  bool timed;  ///< If not, each measurement only runs its copies and verifies them.

 private:
  std::vector<Work> works_;
  Progress progress_;
  std::uint64_t seeds_ = 0;
};

// Each adds its rows to the result, or says there why it cannot.

/// `pageable`, `staged` and `bare`, which share memferry's buffer and their rounds.
void measure_pageable(BenchRun& run, std::size_t bytes);
void measure_pinned(BenchRun& run, std::size_t bytes);
/// `work` is fresh_warm or fresh_cold.
void measure_fresh(BenchRun& run, Work work, std::size_t bytes);
/// The source is `bytes` long, and passes through the ring a part at a time.
void measure_ring(BenchRun& run, std::size_t bytes);
void measure_host_memory(BenchRun& run, std::size_t bytes);

/// Whether the device takes the staged route for this memory when told to. It uploads to find out.
bool can_stage(const mf::Stream& stream, ConstBytes host, const mf::Buffer<std::byte>& buffer);

}  // namespace cli
