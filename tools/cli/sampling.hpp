// Timing rivals against each other on a noisy machine: samples taken in turns, medians and spread.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

namespace sampling {

/// In the unit of the samples. Quartiles, since one descheduled sample would own a mean or a range.
struct Summary {
  double median = 0;
  double lower_quartile = 0;
  double upper_quartile = 0;
  std::size_t samples = 0;

  /// Half the distance between the quartiles, as a fraction of the median.
  double spread() const { return median > 0 ? (upper_quartile - lower_quartile) / 2 / median : 0; }
};

/// All zeros if there are no samples.
Summary summarise(std::vector<double> samples);

/// Takes one sample. What it does outside its own timing is free.
using Sampler = std::function<double()>;

/// Takes `rounds` samples from each rival in turns, so that drift hits all alike. Each round starts one rival later.
std::vector<Summary> interleave(const std::vector<Sampler>& rivals, std::size_t rounds);

template <class Work>
double seconds_of(Work&& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Samples the seconds that one call of `work` takes, in a loop that lasts `at_least` seconds so that the clock's own
/// cost vanishes. A discarded call comes first: it puts the caches as this work leaves them, not as a rival did.
template <class Work>
Sampler looped(Work work, double at_least = 0.002) {
  return [work = std::move(work), at_least, calls = std::size_t{1}]() mutable {
    work();
    for (;; calls *= 2) {
      const double seconds = seconds_of([&] {
        for (std::size_t call = 0; call < calls; ++call) work();
      });
      if (seconds >= at_least) return seconds / static_cast<double>(calls);
    }
  };
}

}  // namespace sampling
