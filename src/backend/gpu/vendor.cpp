#include "backend/gpu/vendor.hpp"

#include <algorithm>

namespace mfy::gpu {
namespace {

/// The results of a fault on the device.
bool is_sticky(Result result) {
  constexpr std::array<unsigned, 13> codes{226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  return std::ranges::find(codes, static_cast<unsigned>(result)) != codes.end();
}

}  // namespace

std::string Vendor::error_text(Result result) const {
  const char* symbol = nullptr;
  const char* meaning = nullptr;
  const auto number = static_cast<unsigned>(result);
  if (GetErrorName.attempt(result, &symbol) != Result::success ||
      GetErrorString.attempt(result, &meaning) != Result::success) {
    return text(title, " error ", number);
  }
  return text(symbol, " (", number, ", ", meaning, ")");
}

void Vendor::fail_call(Result result, const char* call) const {
  const std::string remedy =
      is_sticky(result) ? text("; a fault has made the ", title, " context unusable, so the process must be restarted")
      : result == Result::deinitialized ? "; the driver has shut down, as it does at exit"
                                        : "";
  fail(result == Result::out_of_memory ? Code::out_of_memory : Code::driver, call, " failed with ", error_text(result),
       remedy);
}

bool Vendor::has(int device, int attribute) const {
  int value = 0;
  const Result result = DeviceGetAttribute.attempt(&value, attribute, device);
  if (result == Result::invalid_value) return false;
  DeviceGetAttribute.check(result);
  return value != 0;
}

}  // namespace mfy::gpu
