// What a device's description means for the commands.
#pragma once

#include <memferry/device_info.hpp>

namespace cli {

namespace mf = memferry;

/// No time taken on such a device is ever reported. The driver doubles and Oclgrind tell only by their names.
inline bool is_simulated(const mf::DeviceInfo& device) {
  const auto named = [&](const char* part) { return device.model.find(part) != std::string::npos; };
  return device.kind == mf::DeviceKind::simulated || named("driver double") || named("Oclgrind");
}

/// Filling such a device fills the host, where the system kills the process instead of refusing an allocation.
inline bool lives_in_host_memory(const mf::DeviceInfo& device) {
  return device.kind == mf::DeviceKind::cpu || is_simulated(device);
}

}  // namespace cli
