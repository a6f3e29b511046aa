// Imports on a device that punishes missing synchronisation.
#include "support/fixtures.hpp"

namespace {

using Way = mf::sim::Sharing;

class ImportsOnSim : public OnSim {
 protected:
  MappedPages pages{2 * page};
  const std::span<Byte> home = pages.span();
};

TEST_F(ImportsOnSim, WithAPrivateCopyGiveWrongDataUntilSynchronised) {
  mf::sim::configure(device, {.sharing = Way::private_copy});
  const auto bound = device.import_host(home);
  EXPECT_TRUE(bound.zero_copy());
  std::memset(home.data(), 1, home.size());
  EXPECT_TRUE(all_bytes_are(download(stream, bound), 0));
  stream.publish(bound);
  EXPECT_TRUE(all_bytes_are(download(stream, bound), 1));
  stream.fill(bound, 2);
  stream.sync();
  EXPECT_TRUE(all_bytes_are(home, 1));
  stream.fetch(bound);
  stream.sync();
  EXPECT_TRUE(all_bytes_are(home, 2));
}

TEST_F(ImportsOnSim, AcrossABusAreSharedOnlyOnDemandAndThenMoveNothing) {
  mf::sim::configure(device, {.sharing = Way::coherent});
  EXPECT_FALSE(device.import_host(home, {.sharing = mf::Sharing::prefer}).zero_copy());
  EXPECT_TRUE(device.import_host(home, {.sharing = mf::Sharing::prefer, .assume_shared = true}).zero_copy());
  const auto bound = device.import_host(home);
  const mf::Kernel mark({.name = "mark", .host = [](const mf::Grid&, std::span<Byte> bytes) { bytes[5] = bytes[4]; }});
  const auto before = counts().commands_queued;
  home[4] = 9;
  stream.publish(bound);
  stream.launch(mark, 1, bound);
  stream.fetch(bound);
  stream.sync();
  EXPECT_EQ(home[5], 9);
  EXPECT_EQ(counts().commands_queued, before + 1);
}

TEST_F(ImportsOnSim, AreCheckedWithoutACallToTheDriver) {
  mf::sim::configure(device, {.sharing = Way::coherent});
  EXPECT_FALSE(device.check_import(home));
  EXPECT_EQ(device.check_import(std::span(home.data(), 9 * gib))->reason, mf::RefusalReason::too_large);
  EXPECT_EQ(counts().registrations + counts().allocations + counts().commands_queued, 0U);
}

TEST_F(ImportsOnSim, QueuePublishAndFetchAndWithAnOwnerAreDroppedAtOnce) {
  for (const auto pin_home : {mf::PinHome::off, mf::PinHome::require}) {
    std::memset(home.data(), 0, home.size());
    auto bound = device.import_host(
        home, {.sharing = mf::Sharing::never, .pin_home = pin_home, .owner = std::make_shared<int>()});
    mf::sim::Hold hold(stream);
    stream.publish(bound);
    stream.fill(bound, 3);
    stream.fetch(bound);
    bound = {};
    EXPECT_EQ(device.stats().device.live, 0U);
    EXPECT_EQ(device.stats().device.pending, home.size());
    EXPECT_EQ(std::ranges::count(home, 3), 0);
    hold.release();
    stream.sync();
    EXPECT_TRUE(all_bytes_are(home, 3));
    EXPECT_EQ(device.stats().device.pending, 0U);
  }
}

TEST_F(ImportsOnSim, ThatAreSharedInheritTheWorkOfADroppedOne) {
  mf::sim::configure(device, {.sharing = Way::coherent});
  stream.fill(device.import_host(home, std::make_shared<int>()), 4);
  EXPECT_TRUE(all_bytes_are(download(device.stream(), device.import_host(home)), 4));
}

TEST_F(ImportsOnSim, DoNotWaitForAHeldStream) {
  const mf::sim::Hold hold(stream);
  stream.fill(device.allocate<Byte>(home.size()), 1);
  EXPECT_TRUE(all_bytes_are(download(device.stream(), device.import_host(home, {.sharing = mf::Sharing::never})), 0));
}

TEST_F(ImportsOnSim, LeaveNothingBehindWhereverTheDriverFails) {
  using mf::sim::Fault;
  for (const Fault fault : {Fault::registration, Fault::allocation, Fault::submission}) {
    mf::sim::inject(device, fault, {.count = mf::unlimited});
    EXPECT_THROW(
        static_cast<void>(device.import_host(home, {.sharing = mf::Sharing::never, .pin_home = mf::PinHome::require})),
        mf::Error);
    mf::sim::inject(device, fault, {.count = 0});
    EXPECT_FALSE(device.find_import(home) || device.find_pinned(home.data()));
    EXPECT_EQ(device.stats().device.live + device.stats().pinned.live, 0U);
  }
  mf::sim::configure(device, {.sharing = Way::coherent});
  mf::sim::inject(device, Fault::registration, {.count = mf::unlimited});
  EXPECT_FAILS(driver, device.import_host(home));
  EXPECT_FALSE(device.import_host(home, {.sharing = mf::Sharing::prefer, .assume_shared = true}).zero_copy());
}

}  // namespace
