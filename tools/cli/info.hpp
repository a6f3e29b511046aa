// `memferry info`
#pragma once

#include <memferry/limits.hpp>

#include "device_traits.hpp"

namespace cli {

struct ListedDevice {
  mf::DeviceInfo info;
  std::optional<mf::Limits> limits;  ///< None if it did not open.
  std::optional<std::string> error;  ///< Why not.
};

struct ListedBackend {
  mf::Backend backend = mf::Backend::host;
  std::optional<std::string> why_absent;
};

struct InfoResult {
  std::vector<ListedDevice> devices;
  std::vector<ListedBackend> backends;
  std::optional<std::string> default_device;
  std::optional<std::string> error;  ///< The first failure to open a listed device or the default one.
};

InfoResult gather_info();

}  // namespace cli
