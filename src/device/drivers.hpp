// Which devices there are. A driver starts when it is first asked about, never sooner.
#pragma once

#include <string_view>

#include "backend/table.hpp"

namespace mfy {

struct DriverReport {
  std::vector<Description> devices;
  std::optional<Failure> absence;  // why there are none
};

/// The result lives as long as the process.
const DriverReport& report_of(Api api);

/// A started driver. Fails with the reason if it has no devices.
Driver& started_driver(Api api);

struct DeviceId {
  Api api;
  Size index = 0;
  NativeDevice adopted;  // or else
  friend bool operator==(const DeviceId&, const DeviceId&) = default;
};

/// The device that a name such as "opencl:1" means. A blank name means the default device.
DeviceId find_device(std::string_view name);

}  // namespace mfy
