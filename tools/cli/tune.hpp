// `memferry bench --tune`
#pragma once

#include "device_traits.hpp"
#include "options.hpp"

namespace cli {

struct Setting {
  std::string name;      ///< Of the environment variable.
  std::string value;     ///< As the library reads it.
  std::string evidence;  ///< The measurement behind it.
};

struct TuneResult {
  mf::DeviceInfo device;
  std::vector<Setting> settings;
};

/// Each setting is measured with the earlier ones in force. Throws on a simulated device, and if a copy is wrong.
TuneResult tune(const BenchOptions& options);

}  // namespace cli
