#include "support/fixtures.hpp"

extern "C" mfy_scratch static_paired_scratch;
extern "C" mfy_scratch static_device_scratch;

namespace {

class Scratch : public EveryDevice {
 protected:
  /// How often the scratch grows when it is asked for every size up to `bytes`.
  int growths_up_to(std::size_t bytes) {
    int growths = 0;
    for (std::size_t size = 1; size <= bytes; ++size) {
      const std::size_t before = paired.capacity();
      paired.reserve(size);
      growths += paired.capacity() != before;
    }
    return growths;
  }
  std::size_t live() const { return device.stats().device.live + device.stats().pinned.live; }

  mf::Scratch paired{device, mf::ScratchKind::paired};
};

std::uint64_t capacity_of(const mfy_scratch& scratch) {
  std::uint64_t capacity = 1;
  EXPECT_EQ(mfy_scratch_capacity(&scratch, &capacity), MFY_OK);
  return capacity;
}

TEST_F(Scratch, PairedHasTwoSidesOfOneSizeAndDeviceOnlyPinsNothing) {
  mf::Scratch device_only(device, mf::ScratchKind::device_only);
  device_only.reserve(1001);
  EXPECT_EQ(device_only.device<double>().size(), 125U);
  EXPECT_FAILS(invalid_argument, device_only.host<double>());
  EXPECT_EQ(device.stats().pinned.reserved, 0U);

  EXPECT_TRUE(paired.host<Byte>().empty());
  paired.reserve(1001);
  EXPECT_EQ(paired.host<Byte>().memory(), mf::Memory::pinned);
  stream.fill(paired.device<Byte>(), 7);
  stream.copy(paired.device<Byte>(), paired.host<Byte>());
  stream.sync();
  EXPECT_TRUE(same_bytes(paired.host<Byte>().span(), Bytes(1001, 7)));
}

TEST_F(Scratch, ARequestThatFitsChangesNothing) {
  paired.reserve(1000);
  const Byte* const storage = paired.host<Byte>().span().data();
  for (const std::size_t bytes : {1000U, 10U, 0U}) paired.reserve(bytes);
  EXPECT_EQ(paired.capacity(), 1000U);
  EXPECT_EQ(paired.host<Byte>().span().data(), storage);
}

TEST_F(Scratch, GrowingByOneByteTakesLogarithmicallyManyAllocations) { EXPECT_LE(growths_up_to(16 * kib), 15); }

TEST_F(Scratch, GrowthStaysLogarithmicWhereACapLeavesNoRoomToDouble) {
  device.set_limits({.device_bytes = 23 * kib});
  EXPECT_LE(growths_up_to(11 * kib), 30);
}

TEST_F(Scratch, QueuedWorkAndEarlierHandlesKeepTheOldStorage) {
  paired.reserve(page);
  const auto old_host = paired.host<Byte>();
  stream.fill(paired.device<Byte>(), 1);
  stream.copy(paired.device<Byte>(), old_host);
  paired.reserve(page + 1);
  const mf::Stream other = device.stream();
  other.fill(paired.device<Byte>(), 2);
  other.copy(paired.device<Byte>(), paired.host<Byte>());
  other.fill(other.allocate<Byte>(page), 3);
  other.sync();
  stream.sync();
  EXPECT_TRUE(same_bytes(old_host.span(), Bytes(page, 1)));
  EXPECT_TRUE(all_bytes_are(paired.host<Byte>().span(), 2));
}

TEST_F(Scratch, AFailedGrowthLeavesTheOldBufferUsable) {
  paired.reserve(page);
  stream.fill(paired.device<Byte>(), 5);
  const std::size_t before = live();
  device.set_limits({.pinned_bytes = mib});
  EXPECT_FAILS(over_budget, paired.reserve(2 * mib), "pinned_bytes");
  EXPECT_FAILS(out_of_memory, paired.reserve(SIZE_MAX));
  EXPECT_EQ(live(), before);
  EXPECT_TRUE(same_bytes(download(stream, paired.device<Byte>()), Bytes(page, 5)));
}

TEST_F(Scratch, ReleasingADevicesScratchCanBeRepeatedAndSparesOtherDevices) {
  mf::Scratch elsewhere(mf::Device::open("sim:1"), mf::ScratchKind::device_only);
  elsewhere.reserve(10);
  mf::Scratch(device, mf::ScratchKind::paired).reserve(page);
  EXPECT_EQ(live(), 0U);
  for (int round = 0; round < 2; ++round) {
    paired.reserve(page);
    mf::Scratch moved = std::exchange(paired, mf::Scratch(device, mf::ScratchKind::paired));
    paired.reserve(1);
    EXPECT_EQ(moved.capacity(), page);
    device.release_scratch();
    device.release_scratch();
    EXPECT_EQ(live() + paired.capacity() + moved.capacity(), 0U);
  }
  EXPECT_EQ(elsewhere.capacity(), 10U);
}

TEST_F(Scratch, AStaticOneInCIsBoundByItsFirstReserveUntilItIsReleased) {
  const mf::Device other = mf::Device::open("sim:1");
  EXPECT_EQ(capacity_of(static_paired_scratch), 0U);
  EXPECT_EQ(mfy_scratch_reserve(&static_paired_scratch, nullptr, 100), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(mfy_scratch_reserve(&static_paired_scratch, device.c_handle(), 100), MFY_OK);
  EXPECT_EQ(mfy_scratch_reserve(&static_paired_scratch, nullptr, 1000), MFY_OK);
  EXPECT_EQ(mfy_scratch_reserve(&static_paired_scratch, other.c_handle(), 10), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_NE(std::string(mfy_last_error()).find("bound to " + info.name), std::string::npos);
  EXPECT_GE(device.stats().pinned.live, 1000U);

  EXPECT_EQ(mfy_scratch_reserve(&static_device_scratch, other.c_handle(), 100), MFY_OK);
  EXPECT_EQ(other.stats().pinned.live, 0U);
  EXPECT_EQ(mfy_device_release_scratch(nullptr), MFY_OK);
  EXPECT_EQ(live() + other.stats().device.live + capacity_of(static_device_scratch), 0U);

  EXPECT_EQ(mfy_scratch_reserve(&static_paired_scratch, other.c_handle(), 10), MFY_OK);
  EXPECT_EQ(capacity_of(static_paired_scratch), 10U);
  mfy_scratch_release(&static_paired_scratch);
  mfy_scratch_release(&static_paired_scratch);
  EXPECT_EQ(other.stats().device.live, 0U);

  mfy_scratch uninitialised{};
  EXPECT_EQ(mfy_scratch_reserve(&uninitialised, device.c_handle(), 10), MFY_ERROR_INVALID_ARGUMENT);
}

}  // namespace
