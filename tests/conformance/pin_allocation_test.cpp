// Pinned allocations, and the allocators for containers.
#include <list>
#include <memferry/interop/pmr.hpp>

#include "conformance/pin_system.hpp"

namespace {

using PinsAllocated = EveryDevice;

TEST_F(PinsAllocated, AreFoundOnlyWhileTheyLiveAndOnlyInsideTheirBytes) {
  auto block = device.allocate<Byte>(1000, mf::Memory::pinned);
  Byte* const data = block.span().data();
  const mf::PinInfo about = device.find_pinned(data + 999).value();
  EXPECT_EQ(about.base, data);
  EXPECT_EQ(about.size, 1000U);
  EXPECT_EQ(about.users, 1U);
  EXPECT_FALSE(about.foreign);
  EXPECT_FALSE(device.find_pinned(data + 1000));
  block = {};
  EXPECT_FALSE(device.find_pinned(data));
}

TEST_F(PinsAllocated, AreKeptByAPinInsideThem) {
  auto block = device.allocate<Byte>(page, mf::Memory::pinned);
  const auto memory = block.span();
  std::memset(memory.data(), 0x11, page);
  auto pin = device.pin(memory.subspan(100, 200));
  EXPECT_EQ(device.find_pinned(memory.data())->users, 2U);
  block = {};
  device.trim();
  EXPECT_EQ(device.find_pinned(memory.data())->users, 1U);
  const auto next = device.allocate<Byte>(page, mf::Memory::pinned);
  std::memset(next.span().data(), 0x22, page);
  EXPECT_TRUE(all_bytes_are(download(stream, pin), 0x11));
  pin = {};
  EXPECT_EQ(device.stats().pinned.live, page);
}

TEST_F(PinsAllocated, AreWithinTwoPercentOfTheSizeAskedFor) {
  // A cached block that is too large must not serve the last size.
  for (const std::size_t bytes : {mib, mib + 1, 3 * mib / 2 + 7, 9 * mib + 1, 8 * mib + 1}) {
    const auto block = device.allocate<Byte>(bytes, mf::Memory::pinned);
    EXPECT_GE(device.stats().pinned.live, bytes);
    EXPECT_LE(device.stats().pinned.live, bytes + bytes / 50);
  }
}

TEST_F(PinsAllocated, ReserveWithinTwoPercentWhenHuge) {
  constexpr std::size_t bytes = 135'790'592;
  std::array<mf::Buffer<Byte>, 8> blocks;
  for (auto& block : blocks) block = device.allocate<Byte>(bytes, mf::Memory::pinned);
  EXPECT_GE(device.stats().pinned.reserved, 8 * bytes);
  EXPECT_LE(device.stats().pinned.peak_reserved, 8 * bytes + 8 * bytes / 50);
}

TEST_F(PinsAllocated, AreNotBoundByTheDevicesMemory) {
  device.set_limits({.device_bytes = page});
  EXPECT_EQ(device.allocate<Byte>(mib, mf::Memory::pinned).size(), mib);
  EXPECT_EQ(device.stats().device.peak_reserved, 0U);
  EXPECT_FAILS(out_of_memory, device.allocate<Byte>(gib << 20, mf::Memory::pinned), "host");
}

TEST_F(PinsAllocated, WorkUnlockedAndSayWhyWhereTheSystemWillNotLock) {
  if (!uses_mlock(info) || !info.offers_shared) GTEST_SKIP() << "the driver pins these itself";
  const LockLimit limit(0);
  EXPECT_FAILS(unsupported, device.allocate<Byte>(mib, {.memory = mf::Memory::pinned, .require_locked = true}),
               "ulimit -l");
  EXPECT_EQ(device.stats().pinned.live, 0U);
  const auto block = device.allocate<Byte>(mib, mf::Memory::pinned);
  EXPECT_FALSE(block.locked());
  EXPECT_FALSE(device.find_pinned(block.span().data())->why_unlocked.empty());
  const auto on_device = device.allocate<Byte>(mib);
  randomise(block.span(), 3);
  stream.copy(block, on_device);
  EXPECT_TRUE(same_bytes(download(stream, on_device), block.span()));
}

TEST_F(PinsAllocated, BackAVectorAsItGrowsAndAreAllGivenBack) {
  {
    std::vector<int, mf::PinnedAllocator<int>> values(device);
    for (int i = 0; i < 5000; ++i) values.push_back(i);
    EXPECT_EQ(device.find_pinned(&values.back())->base, values.data());
    const std::size_t reserved = device.stats().pinned.reserved;
    const auto pin = device.pin(values);
    EXPECT_EQ(device.stats().pinned.reserved, reserved);
    values = decltype(values)(7, -1, device);
    EXPECT_EQ(download(stream, pin)[4999], 4999) << "the pin keeps the memory that the vector gave up";

    struct alignas(1024) Wide {
      Byte first;
    };
    const std::list<Wide, mf::PinnedAllocator<Wide>> nodes(2, Wide{}, values.get_allocator());
    EXPECT_TRUE(device.find_pinned(&nodes.back()));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(&nodes.back()) % alignof(Wide), 0U);
  }
  EXPECT_EQ(device.stats().pinned.live, 0U);
}

TEST_F(PinsAllocated, BackAMemoryResourceThatThrowsBadAllocOverBudget) {
  device.set_limits({.pinned_bytes = mib});
  mf::PinnedResource resource(device);
  EXPECT_TRUE(resource == mf::PinnedResource(device));
  EXPECT_FALSE(resource == *std::pmr::new_delete_resource());
  std::pmr::vector<Byte> bytes(1000, &resource);
  EXPECT_EQ(device.find_pinned(&bytes.back())->base, bytes.data());
  const std::size_t live = device.stats().pinned.live;
  EXPECT_THROW(bytes.resize(2 * mib), std::bad_alloc);
  EXPECT_THROW(static_cast<void>(mf::PinnedAllocator<double>(device).allocate(SIZE_MAX / 2)), std::bad_alloc);
  resource.deallocate(resource.allocate(0), 0);
  EXPECT_EQ(device.stats().pinned.live, live);
}

TEST_F(PinsAllocated, AndImportAllocatorsGiveMemoryThatTheDeviceShares) {
  if (info.import_support == mf::ImportSupport::none) GTEST_SKIP() << "the device cannot share";
  mf::ImportResource resource(device);
  std::vector<float, mf::ImportAllocator<float>> aligned(64, device);
  std::vector<float, mf::PinnedAllocator<float>> pinned(64, device);
  std::pmr::vector<float> polymorphic(64, &resource);
  for (const std::span<float> home : {std::span(aligned), std::span(pinned), std::span(polymorphic)}) {
    const auto bound = device.import_host(home);
    stream.fill(bound, 2.5F);
    stream.fetch(bound);
    stream.sync();
    EXPECT_TRUE(bound.zero_copy());
    EXPECT_EQ(home.back(), 2.5F);
  }
}

}  // namespace
