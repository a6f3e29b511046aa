// What sim's driver sees of pins, and what their drops wait for.
#include "support/fixtures.hpp"

namespace {

using mf::sim::Fault;

class PinsOnSim : public OnSim {
 protected:
  std::size_t registered() const { return counts().registrations - counts().unregistrations; }

  MappedPages pages{4 * page};
  mf::Buffer<Byte> on_device = device.allocate<Byte>(4 * page);
};

TEST_F(PinsOnSim, OfOneRangeCostOneRegistrationForAllDevicesOfTheDriver) {
  const mf::Device other = mf::Device::open("sim:1");
  auto first = device.pin(pages.span());
  auto second = device.pin(pages.span());
  auto elsewhere = other.pin(pages.span(5, 5));
  first = {};
  EXPECT_EQ(stream.copy(second, on_device).route, mf::Route::driver);
  second = {};
  EXPECT_EQ(other.find_pinned(pages.data())->users, 1U);
  EXPECT_FALSE(mf::Device::open("host").find_pinned(pages.data()));
  EXPECT_EQ(registered(), 1U);
  elsewhere = {};
  EXPECT_EQ(counts().registrations + mf::sim::counts(other).registrations, 1U);
  EXPECT_EQ(counts().unregistrations, 1U);
}

TEST_F(PinsOnSim, AreNotMistakenForTheLocksOfAnotherDriver) {
  const auto locked = mf::Device::open("host").pin(pages.span());
  const auto pin = device.pin(pages.span());
  EXPECT_EQ(device.find_pinned(pages.data() + page)->size, 4 * page);
}

TEST_F(PinsOnSim, MakeCopiesAsynchronousEvenAcrossSeams) {
  const auto middle = device.pin(pages.span(page, 10));
  const auto pin = device.pin(pages.span());
  mf::sim::Hold hold(stream);
  stream.fill(on_device, 7);
  EXPECT_EQ(stream.copy(on_device, pin).route, mf::Route::driver);
  EXPECT_EQ(counts().commands_run, 0U);
  hold.release();
  stream.sync();
  EXPECT_TRUE(all_bytes_are(pages.span(), 7));
}

TEST_F(PinsOnSim, LetASplitCopyReportTheRouteOfMostBytes) {
  const auto pin = device.pin(pages.span(0, 2 * page));
  EXPECT_EQ(stream.copy(pages.span(0, 3 * page), on_device.first(3 * page)).route, mf::Route::driver);
  EXPECT_EQ(stream.copy(pages.span(page), on_device.first(3 * page)).route, mf::Route::staged);
}

TEST_F(PinsOnSim, GoInPiecesAndAreUndoneWhenAPieceFailsForGood) {
  const MappedPages big(64 * mib);
  mf::sim::configure(device, {.max_registration = 16 * mib});
  mf::sim::inject(device, Fault::registration, {.skip = 2, .count = mf::unlimited});
  EXPECT_FAILS(driver, device.pin(big.span()), "injected");
  EXPECT_EQ(counts().registrations, 2U);
  EXPECT_EQ(registered(), 0U);
  EXPECT_EQ(device.stats().pinned, mf::MemoryStats{});
  EXPECT_FALSE(device.find_pinned(big.data()));

  mf::sim::inject(device, Fault::registration, {.count = 0});
  const auto pin = device.pin(big.span());
  EXPECT_EQ(registered(), 4U);
  EXPECT_EQ(device.find_pinned(big.data() + 40 * mib)->size, 64 * mib);
}

TEST_F(PinsOnSim, ThatFailInASecondGapUndoTheFirst) {
  const auto middle = device.pin(pages.span(page, page));
  const mf::MemoryStats before = device.stats().pinned;
  mf::sim::inject(device, Fault::registration, {.skip = 1, .count = mf::unlimited});
  EXPECT_FAILS(driver, device.pin(pages.span()));
  EXPECT_EQ(registered(), 1U);
  EXPECT_EQ(device.stats().pinned, before);
  EXPECT_EQ(device.find_pinned(pages.data() + page)->users, 1U);
}

TEST_F(PinsOnSim, WithAnOwnerAreDroppedAtOnceAndCountAsPending) {
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watched = owner;
  mf::sim::Hold hold(stream);
  {
    const auto first = device.pin(pages.span(), owner);
    const auto second = device.pin(pages.span(), std::exchange(owner, nullptr));
    stream.copy(first, on_device);
    stream.copy(second, on_device);
  }
  device.trim();
  EXPECT_FALSE(watched.expired());
  EXPECT_EQ(device.stats().pinned.live, 0U);
  EXPECT_EQ(device.stats().pinned.pending, 4 * page);
  {
    const auto again = device.pin(pages.span());
    EXPECT_EQ(device.stats().pinned.live, 4 * page);
  }
  EXPECT_EQ(registered(), 1U);
  hold.release();
  stream.sync();
  EXPECT_TRUE(watched.expired());
  EXPECT_EQ(registered(), 0U);
  EXPECT_EQ(device.stats().pinned.reserved, 0U);
}

TEST_F(PinsOnSim, WaitForPendingOnesToMakeRoomInTheBudget) {
  device.set_limits({.pinned_bytes = 2 * page});
  stream.copy(device.pin(pages.span(0, 2 * page), std::make_shared<int>()), on_device.first(2 * page));
  EXPECT_TRUE(device.pin(pages.span(2 * page)).locked());
  EXPECT_EQ(device.stats().pinned.peak_reserved, 2 * page);
}

TEST_F(PinsOnSim, WithoutAnOwnerMakeTheDriverLetGoThoughADroppedInnerPinHadWork) {
  auto outer = device.pin(pages.span());
  stream.copy(device.pin(pages.span(0, 8), std::make_shared<int>()), on_device.first(8));
  outer = {};
  EXPECT_EQ(registered(), 0U);
}

TEST_F(PinsOnSim, WithoutAnOwnerMakeTheDriverLetGoThoughABorrowedBufferHadWork) {
  auto pin = device.pin(pages.span());
  stream.copy(device.borrow(pages.span(), std::make_shared<int>()), on_device);
  pin = {};
  stream.sync();
  EXPECT_EQ(registered(), 0U);
}

TEST_F(PinsOnSim, AreLetGoAfterTheirStreamHasFailed) {
  mf::Stream failing = device.stream();
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watched = owner;
  auto plain = device.pin(pages.span(0, page));
  mf::sim::inject(device, Fault::execution);
  failing.copy(plain, on_device.first(page));
  failing.copy(device.pin(pages.span(page, page), std::exchange(owner, nullptr)), on_device.first(page));
  plain = {};
  EXPECT_FALSE(device.find_pinned(pages.data()));
  EXPECT_FAILS(driver, failing.sync());
  on_device = {};
  stream = failing = {};
  device = {};
  EXPECT_TRUE(watched.expired());
}

}  // namespace
