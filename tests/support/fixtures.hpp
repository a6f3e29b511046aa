// Fixtures. Each test gets a freshly opened device, so its limits, statistics and faults start anew.
#pragma once

#include <memferry/sim.hpp>

#include "support/bytes.hpp"

class OpenDevice : public testing::Test {
 protected:
  /// Throws, and so fails the test, if the device is missing.
  explicit OpenDevice(std::string_view name)
      : device(mf::Device::open(name)), stream(device.stream()), info(device.info()) {}

  mf::Device device;
  mf::Stream stream;
  mf::DeviceInfo info;
};

/// The conformance suite runs once for each device, which MEMFERRY_DEVICE names.
class EveryDevice : public OpenDevice {
 protected:
  EveryDevice() : OpenDevice({}) {}

  /// The kinds of memory that can be allocated here.
  std::vector<mf::Memory> memories() const {
    std::vector<mf::Memory> kinds{mf::Memory::device, mf::Memory::pinned};
    if (info.offers_shared) kinds.push_back(mf::Memory::shared);
    return kinds;
  }
};

class OnSim : public OpenDevice {
 protected:
  OnSim() : OpenDevice("sim") {}
  mf::sim::Counts counts() const { return mf::sim::counts(device); }
};
