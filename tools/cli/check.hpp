// `memferry check`
#pragma once

#include <functional>

#include "device_traits.hpp"
#include "options.hpp"

namespace cli {

enum class Outcome { passed, failed, skipped };

constexpr std::string_view name_of(Outcome outcome) {
  return outcome == Outcome::passed ? "passed" : outcome == Outcome::failed ? "failed" : "skipped";
}

struct CaseResult {
  std::string name;
  Outcome outcome = Outcome::passed;
  std::string detail;  ///< Why it failed or was skipped.
};

struct CheckResult {
  mf::DeviceInfo device;
  std::uint32_t seed = 0;
  std::vector<CaseResult> cases;

  std::size_t count(Outcome outcome) const;
};

/// `on_step` sees the result before the first case and after each, so that a driver that hangs or crashes leaves a
/// trail.
CheckResult check(const CheckOptions& options, const std::function<void(const CheckResult&)>& on_step);

}  // namespace cli
