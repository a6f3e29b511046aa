#include "support/fixtures.hpp"

using Faults = OnSim;
using mf::sim::Fault;

TEST_F(Faults, AFailureSticksToItsStreamAlone) {
  const auto buffer = device.allocate<int>(4);
  const auto before = stream.record();
  mf::sim::inject(device, Fault::execution);
  stream.fill(buffer, 1);
  const auto after = stream.record();
  EXPECT_FAILS(driver, stream.sync(), "injected");
  EXPECT_FAILS(driver, stream.sync(), "injected");
  EXPECT_FAILS(driver, stream.fill(buffer, 1), "injected");
  EXPECT_FAILS(driver, download(stream, buffer));
  EXPECT_FAILS(driver, stream.map(buffer));
  EXPECT_FAILS(driver, stream.record());
  EXPECT_FAILS(driver, after.wait());
  EXPECT_TRUE(before.ready());
  const auto other = device.stream();
  other.fill(buffer, 2);
  EXPECT_EQ(download(other, buffer)[0], 2);
}

TEST_F(Faults, AStreamThatWaitsForFailedWorkFailsToo) {
  const auto buffer = device.allocate<int>(4);
  const auto other = device.stream();
  mf::sim::inject(device, Fault::execution);
  stream.fill(buffer, 1);
  other.wait(stream.record());
  EXPECT_FAILS(driver, download(other, buffer), "injected");
}

TEST_F(Faults, MemoryThatAFailedStreamMayTouchIsNotReused) {
  auto pinned = device.allocate<Byte>(mib, mf::Memory::pinned);
  const Byte* const address = pinned.span().data();
  mf::sim::inject(device, Fault::execution);
  stream.fill(pinned, 1);
  EXPECT_FAILS(driver, stream.sync());
  pinned = {};
  stream = {};
  device.trim();
  EXPECT_EQ(device.stats().pinned.pending, mib);
  EXPECT_NE(device.allocate<Byte>(mib, mf::Memory::pinned).span().data(), address);
}

TEST_F(Faults, AHostFunctionThatWillNeverRunLetsGoOfWhatItCaptured) {
  const auto captured = std::make_shared<int>();
  mf::sim::inject(device, Fault::execution);
  stream.call([captured] {});
  EXPECT_FAILS(driver, stream.sync());
  device.trim();
  EXPECT_EQ(captured.use_count(), 1);
}

TEST_F(Faults, ARefusedCommandLeavesTheStreamUsable) {
  const Bytes data = random_bytes(2 * mib);
  const auto buffer = device.allocate<Byte>(data.size());
  Bytes back(data.size());
  for (std::size_t skip = 0; skip < 4; ++skip) {
    mf::sim::inject(device, Fault::submission, {.skip = skip});
    EXPECT_FAILS(driver, stream.copy(data, buffer), "refused");
    mf::sim::inject(device, Fault::submission, {.skip = skip});
    EXPECT_FAILS(driver, stream.copy(buffer, back), "refused");
  }
  mf::sim::inject(device, Fault::submission);
  EXPECT_FAILS(driver, stream.map(buffer), "refused");
  stream.copy(data, buffer);
  EXPECT_TRUE(same_bytes(download(stream, buffer), data));
}

TEST_F(Faults, AFailedUnmapSticksBecauseItLosesBytes) {
  const auto buffer = device.allocate<int>(4);
  {
    const auto view = stream.map_overwrite(buffer);
    mf::sim::inject(device, Fault::submission);
  }
  EXPECT_FAILS(driver, stream.sync(), "refused");
}

TEST_F(Faults, CopiesGoOnWhenTheDriverGivesNoStaging) {
  const Bytes data = random_bytes(mib);
  const auto buffer = device.allocate<Byte>(data.size());
  mf::sim::inject(device, Fault::allocation, {.count = mf::unlimited});
  EXPECT_EQ(stream.copy(data, buffer).route, mf::Route::driver);
  EXPECT_TRUE(same_bytes(stream.map_read(buffer).span(), data));
}

TEST_F(Faults, OnlySimCanBeControlled) {
  const auto host = mf::Device::open("host");
  EXPECT_FAILS(invalid_argument, mf::sim::inject(host, Fault::execution), "host is not");
  EXPECT_FAILS(invalid_argument, mf::sim::Hold(host.stream()));
}
