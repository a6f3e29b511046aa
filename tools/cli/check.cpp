#include "check.hpp"

#include <algorithm>
#include <random>

#include "check_trial.hpp"

namespace cli {
namespace {

CaseResult run_case(const Case& one, const mf::Device& device, std::uint64_t seed) {
  try {
    Trial trial(device, seed);
    one.run(trial);
    trial.stream.sync();
    return {one.name, Outcome::passed, {}};
  } catch (const NotOffered& reason) {
    return {one.name, Outcome::skipped, reason.what()};
  } catch (const std::exception& error) {
    return {one.name, Outcome::failed, error.what()};
  }
}

}  // namespace

std::size_t CheckResult::count(Outcome outcome) const {
  return static_cast<std::size_t>(std::ranges::count(cases, outcome, &CaseResult::outcome));
}

CheckResult check(const CheckOptions& options, const std::function<void(const CheckResult&)>& on_step) {
  const mf::Device device = mf::Device::open(options.device);
  // New data for each run: device memory may still hold the last run's, which would hide a copy that does nothing.
  CheckResult result{device.info(), options.seed ? *options.seed : std::random_device()(), {}};
  std::vector<Case> cases;
  add_copy_cases(cases);
  add_memory_cases(cases);
  add_scattered_cases(cases);
  add_order_cases(cases);
  on_step(result);
  for (const Case& one : cases) {
    const std::uint64_t first_seed = std::uint64_t{result.seed} << 32 | result.cases.size() << 16;
    result.cases.push_back(run_case(one, device, first_seed));
    on_step(result);
  }
  return result;
}

}  // namespace cli
