#include <bit>

#include "support/fixtures.hpp"

using Devices = EveryDevice;

TEST_F(Devices, OpeningTwiceGivesTheSameDevice) {
  EXPECT_EQ(mf::Device::open(), device);
  EXPECT_EQ(mf::Device::open(info.name), device);
  EXPECT_EQ(stream.device(), device);
  EXPECT_EQ(device.allocate<int>(1).device(), device);
  EXPECT_NE(mf::Device::open("sim:1"), mf::Device::open(" SIM "));
}

TEST_F(Devices, TheListDescribesTheOpenDevice) {
  const auto all = mf::devices();
  const auto listed = std::ranges::find(all, info.name, &mf::DeviceInfo::name);
  ASSERT_NE(listed, all.end());
  EXPECT_EQ(listed->model, info.model);
  EXPECT_FALSE(info.model.empty());
  EXPECT_FALSE(info.driver.empty());
  EXPECT_GE(info.memory_bytes, info.max_buffer_bytes);
  EXPECT_GE(info.max_buffer_bytes, 128 * mib);
  EXPECT_TRUE(std::has_single_bit(info.alignment));
  EXPECT_EQ(mf::why_absent(info.backend), std::nullopt);
}

TEST_F(Devices, AnUnknownNameIsRefusedWithTheNamesThatExist) {
  for (const char* name : {"vulkan", "sim:", "sim:-1", "sim:1x", "sim:0:0", "sim:99999999999999999999"}) {
    EXPECT_FAILS(not_found, mf::Device::open(name), name, "opencl:1");
  }
  EXPECT_FAILS(not_found, mf::Device::open("sim:2"), "sim has 2");
}

TEST_F(Devices, LimitsHaveTheirStatedDefaults) {
  const mf::Limits limits = device.limits();
  EXPECT_EQ(limits.device_bytes, mf::unlimited);
  EXPECT_EQ(limits.pinned_bytes, mf::unlimited);
  EXPECT_EQ(limits.staging_bytes, 64 * mib);
}

TEST_F(Devices, HandlesMayBeDroppedInAnyOrder) {
  const Bytes data = random_bytes(3 * mib);
  std::array order{0, 1, 2, 3};
  device = {};
  stream = {};
  do {  // NOLINT(bugprone-infinite-loop)
    auto opened = mf::Device::open();
    auto queue = opened.stream();
    auto buffer = opened.allocate<Byte>(data.size());
    queue.copy(data, buffer);
    queue.fill(buffer.first(100), 1);
    auto event = queue.record();
    for (const int which : order) {
      if (which == 0) opened = {};
      if (which == 1) queue = {};
      if (which == 2) buffer = {};
      if (which == 3) std::exchange(event, {}).wait();
    }
    ASSERT_EQ(mf::Device::open().stats().device.peak_reserved, 0U) << "the device stayed open";
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Devices, AnEmptyHandleIsAnErrorNotACrash) {
  EXPECT_FAILS(invalid_argument, mf::Device().stream(), "device is null");
  EXPECT_FAILS(invalid_argument, mf::Stream().sync(), "stream is null");
  EXPECT_FAILS(invalid_argument, stream.wait(mf::Event()), "event is null");
}
