#include "sampling.hpp"

#include <algorithm>
#include <cmath>

namespace sampling {
namespace {

double quantile(const std::vector<double>& sorted, double fraction) {
  const double position = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const std::size_t above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], position - static_cast<double>(below));
}

}  // namespace

Summary summarise(std::vector<double> samples) {
  if (samples.empty()) return {};
  std::sort(samples.begin(), samples.end());
  return {quantile(samples, 0.5), quantile(samples, 0.25), quantile(samples, 0.75), samples.size()};
}

std::vector<Summary> interleave(const std::vector<Sampler>& rivals, std::size_t rounds) {
  std::vector<std::vector<double>> samples(rivals.size());
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t turn = 0; turn < rivals.size(); ++turn) {
      const std::size_t rival = (round + turn) % rivals.size();
      samples[rival].push_back(rivals[rival]());
    }
  }
  std::vector<Summary> summaries(rivals.size());
  std::transform(samples.begin(), samples.end(), summaries.begin(), summarise);
  return summaries;
}

}  // namespace sampling
