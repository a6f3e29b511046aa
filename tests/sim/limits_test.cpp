#include <cstdlib>

#include "support/fixtures.hpp"

namespace {

class LimitsFromTheEnvironment : public testing::Test {
 protected:
  ~LimitsFromTheEnvironment() override {
    for (const char* name : names) unsetenv(name);
  }

  static constexpr std::array names{"MEMFERRY_DEVICE_BYTES", "MEMFERRY_PINNED_BYTES", "MEMFERRY_STAGING_BYTES",
                                    "MEMFERRY_CACHED_BYTES"};
};

TEST_F(LimitsFromTheEnvironment, AreTheDefaultsOfADeviceWhenItOpens) {
  const std::array values{"2G", "512MiB", "0", "unlimited"};
  for (std::size_t i = 0; i < names.size(); ++i) setenv(names[i], values[i], 1);
  const mf::Device device = mf::Device::open("sim");
  EXPECT_EQ(device.limits(), (mf::Limits{2 * gib, 512 * mib, 0, mf::unlimited}));
  EXPECT_FAILS(over_budget, device.allocate<Byte>(2 * gib + 1));
}

TEST_F(LimitsFromTheEnvironment, AMalformedOneFailsTheOpenUntilItIsCorrected) {
  for (const char* name : names) {
    setenv(name, "1,5G", 1);
    EXPECT_FAILS(invalid_argument, mf::Device::open("sim"), name, "1,5G", "512MiB");
    setenv(name, "1.5G", 1);
  }
  EXPECT_EQ(mf::Device::open("sim").limits().device_bytes, 1536 * mib);
}

}  // namespace
