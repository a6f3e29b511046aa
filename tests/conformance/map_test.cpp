#include "support/fixtures.hpp"

using Maps = EveryDevice;

TEST_F(Maps, EachFormSeesEarlierWorkAndIsSeenByLaterWork) {
  for (const mf::Memory memory : memories()) {
    const auto buffer = device.allocate<int>(7, memory);
    stream.fill(buffer, 1);
    stream.map(buffer.slice(1, 2))[1] += 10;
    std::ranges::fill(stream.map_overwrite(buffer.slice(4, 2)).span(), 5);
    const auto other = device.allocate<int>(7);
    stream.copy(buffer, other);
    const auto view = stream.map_read(other);
    static_assert(std::is_const_v<std::remove_reference_t<decltype(view[0])>>);
    EXPECT_EQ(std::vector(view.begin(), view.end()), (std::vector{1, 1, 11, 1, 5, 5, 1}));
  }
}

TEST_F(Maps, AWriteMappingMakesTheWholeAllocationBusy) {
  for (const mf::Memory memory : memories()) {
    const auto buffer = device.allocate<int>(100, memory);
    std::vector<int> host(10);
    auto view = stream.map_overwrite(buffer.first(10));
    const auto other = device.stream();
    EXPECT_FAILS(busy, other.copy(host, buffer.last(10)), "mapped for writing");
    EXPECT_FAILS(busy, stream.copy(buffer.last(10), host));
    EXPECT_FAILS(busy, stream.copy(buffer.last(10), device.allocate<int>(10)));
    EXPECT_FAILS(busy, stream.fill(buffer.last(10), 0));
    EXPECT_FAILS(busy, stream.map_read(buffer.last(10)));
    std::ranges::fill(view, 3);
    view.unmap();
    EXPECT_EQ(download(stream, buffer.first(10)), std::vector(10, 3));
  }
}

TEST_F(Maps, AReadMappingBarsOnlyWriters) {
  const auto buffer = device.allocate<int>(100);
  stream.fill(buffer, 4);
  auto first = stream.map_read(buffer);
  auto second = stream.map_read(buffer.last(1));
  EXPECT_EQ(download(stream, buffer.first(1))[0], 4);
  EXPECT_FAILS(busy, stream.map(buffer), "mapped for reading");
  first.unmap();
  EXPECT_FAILS(busy, stream.fill(buffer, 5));
  EXPECT_EQ(second[0], 4);
  second.unmap();
  stream.fill(buffer, 5);
}

TEST_F(Maps, AMappingOutlivesItsHandles) {
  auto view = [&] {
    const auto own = device.stream();
    const auto buffer = device.allocate<int>(1000);
    own.fill(buffer, 8);
    return own.map(buffer);
  }();
  stream.fill(device.allocate<int>(1000), 9);
  stream.sync();
  EXPECT_EQ(std::ranges::count(view, 8), 1000);
}

TEST_F(Maps, MappingNeedsNoPinnedMemory) {
  device.set_limits({.pinned_bytes = 0});
  const Bytes data = random_bytes(mib + 1);
  const auto buffer = device.allocate<Byte>(data.size());
  std::ranges::copy(data, stream.map_overwrite(buffer).begin());
  EXPECT_TRUE(same_bytes(stream.map_read(buffer).span(), data));
}

TEST_F(Maps, HostMemoryMapsInPlace) {
  std::vector<int> host(4);
  EXPECT_EQ(stream.map(device.borrow(host)).data(), host.data());
  const auto pinned = device.allocate<int>(4, mf::Memory::pinned);
  EXPECT_EQ(stream.map(pinned).data(), pinned.span().data());
}
