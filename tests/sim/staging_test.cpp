#include "support/fixtures.hpp"

using namespace std::chrono_literals;
using Staging = OnSim;

// 256 KiB twice, 512 KiB, and then 1 MiB each.
constexpr std::size_t spans_in_16_mib = 18;

TEST_F(Staging, LaterSpansAreFilledWhileEarlierOnesAreInFlight) {
  Bytes data = random_bytes(16 * mib);
  const auto buffer = device.allocate<Byte>(data.size());
  mf::sim::Hold hold(stream);
  stream.copy(data, buffer);
  EXPECT_EQ(counts().commands_queued, spans_in_16_mib);
  EXPECT_EQ(counts().commands_run, 0U);
  hold.release();
  EXPECT_TRUE(same_bytes(download(stream, buffer), data));
}

TEST_F(Staging, EarlierSpansAreEmptiedWhileLaterOnesAreInFlight) {
  const Bytes data = random_bytes(16 * mib);
  const auto buffer = device.allocate<Byte>(data.size());
  stream.copy(data, buffer);
  stream.sync();
  // The device fails on one of the last spans: where the ring has gaps, there are a few more. By then the early ones
  // have been copied out.
  const auto before = counts();
  mf::sim::inject(device, mf::sim::Fault::execution, {.skip = spans_in_16_mib - 1});
  Bytes back(data.size());
  EXPECT_FAILS(driver, stream.copy(buffer, back));
  EXPECT_GE(counts().commands_queued - before.commands_queued, spans_in_16_mib);
  EXPECT_TRUE(same_bytes(std::span(back).first(8 * mib), std::span(data).first(8 * mib)));
  EXPECT_TRUE(all_bytes_are(std::span(back).last(page), 0));
}

TEST_F(Staging, AHeldStreamThatHasAllTheSlotsStallsNoOther) {
  const Bytes data = random_bytes(mib);
  device.set_limits({.staging_bytes = 2 * mib});
  const auto target = device.allocate<Byte>(mib);
  const std::array held{device.stream(), device.stream()};
  std::vector<mf::sim::Hold> holds;
  for (const mf::Stream& each : held) {
    holds.emplace_back(each);
    each.copy(data, device.allocate<Byte>(mib));
  }
  ASSERT_EQ(device.stats().staging_bytes, 2 * mib);
  EXPECT_EQ(stream.copy(data, target).reason, "no staging slot can be had");
  EXPECT_TRUE(same_bytes(download(stream, target), data));
  EXPECT_FALSE(held[0].sync_for(100us));
}

TEST_F(Staging, OneHeldStreamLeavesSlotsForOthers) {
  const Bytes data = random_bytes(16 * mib);
  const auto target = device.allocate<Byte>(data.size());
  const auto held = device.stream();
  const mf::sim::Hold hold(held);
  held.copy(data, device.allocate<Byte>(data.size()));
  EXPECT_EQ(stream.copy(data, target).route, mf::Route::staged);
  EXPECT_TRUE(same_bytes(download(stream, target), data));
  EXPECT_FALSE(held.sync_for(100us));
}

TEST_F(Staging, AnyCapIsKeptAndTrimGivesTheSlotsBack) {
  const Bytes data = random_bytes(mib + 5);
  const auto buffer = device.allocate<Byte>(data.size());
  for (const std::size_t cap : {1UL, page, 3 * page + 1, mib}) {
    device.set_limits({.staging_bytes = cap});
    stream.fill(buffer, 0);
    stream.copy(data, buffer);
    EXPECT_TRUE(same_bytes(download(stream, buffer), data));
    EXPECT_LE(device.stats().pinned.peak_reserved, cap);
  }
  device.trim();
  EXPECT_EQ(device.stats().pinned.reserved, 0U);
}

TEST_F(Staging, ManySmallUploadsShareOneSlot) {
  const auto buffer = device.allocate<int>(500);
  std::vector<int> expected;
  mf::sim::Hold hold(stream);
  for (std::size_t i = 0; i < buffer.size(); ++i) {
    stream.copy(std::array{expected.emplace_back(static_cast<int>(i))}, buffer.slice(i, 1));
  }
  EXPECT_EQ(device.stats().pinned.driver_allocations, 1U);
  hold.release();
  EXPECT_EQ(download(stream, buffer), expected);
}
