#include "info.hpp"

#include <memferry/device.hpp>

namespace cli {

InfoResult gather_info() {
  InfoResult result;
  mf::Device default_device;  // held, so that its context is made once
  try {
    default_device = mf::Device::open();
    result.default_device = default_device.info().name;
  } catch (const mf::Error& error) {
    result.error = error.what();
  }
  for (const mf::DeviceInfo& info : mf::devices()) {
    ListedDevice& listed = result.devices.emplace_back();
    listed.info = info;
    try {
      listed.limits = mf::Device::open(info.name).limits();
    } catch (const mf::Error& error) {
      listed.error = error.what();
      if (!result.error) result.error = info.name + ": " + error.what();
    }
  }
  for (const mf::Backend backend :
       {mf::Backend::cuda, mf::Backend::hip, mf::Backend::opencl, mf::Backend::host, mf::Backend::sim}) {
    result.backends.push_back({backend, mf::why_absent(backend)});
  }
  return result;
}

}  // namespace cli
