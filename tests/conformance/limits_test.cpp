#include "support/fixtures.hpp"

namespace {

using Limits = EveryDevice;

TEST_F(Limits, OmittedOnesStayAndUnlimitedLifts) {
  EXPECT_LE(device.limits().cached_bytes, info.memory_bytes / 4);
  device.set_limits({.device_bytes = 1, .pinned_bytes = 2, .staging_bytes = 3, .cached_bytes = 4});
  device.set_limits({.device_bytes = mf::unlimited, .staging_bytes = 0});
  EXPECT_EQ(device.limits(), (mf::Limits{mf::unlimited, 2, 0, 4}));
}

TEST_F(Limits, ARequestOfExactlyTheCapSucceeds) {
  for (const std::size_t cap : {std::size_t{1024}, std::size_t{1000}, mib + 1}) {
    device.set_limits({.device_bytes = cap, .pinned_bytes = cap});
    for (const mf::Memory memory : memories()) {
      const auto all = device.allocate<Byte>(cap, memory);
      EXPECT_FAILS(over_budget, device.allocate<Byte>(1, memory));
    }
  }
}

TEST_F(Limits, CachedHugeBlocksMakeWayForALargerOne) {
  device.set_limits({.device_bytes = gib});
  static_cast<void>(device.allocate<Byte>(512 * mib));
  const auto larger = device.allocate<Byte>(768 * mib);
  EXPECT_EQ(device.stats().device.peak_reserved, 768 * mib);
}

TEST_F(Limits, DroppedBlocksMakeWayWhateverTheirSizeAndQueuedWork) {
  device.set_limits({.device_bytes = 4 * mib, .pinned_bytes = 4 * mib});
  for (const mf::Memory memory : memories()) {
    for (const std::size_t parts : {2U, 1U, 4U, 32U, 1U}) {
      std::vector<mf::Buffer<Byte>> all(parts);
      for (auto& part : all) {
        part = stream.allocate<Byte>(4 * mib / parts, memory);
        stream.fill(part.first(4), 1);
        stream.copy(part.first(4), part.last(4));
      }
    }
  }
  EXPECT_EQ(device.stats().device.peak_reserved, 4 * mib);
  EXPECT_EQ(device.stats().pinned.peak_reserved, 4 * mib);
}

TEST_F(Limits, AFailureStatesTheRequestTheCapAndWhatIsHeld) {
  device.set_limits({.device_bytes = 1'000'000});
  const auto held = device.allocate<Byte>(600'000);
  static_cast<void>(device.allocate<Byte>(300'000));
  const mf::MemoryStats before = device.stats().device;
  for (const std::size_t bytes : {500'000U, 2'000'000U}) {
    EXPECT_FAILS(over_budget, device.allocate<Byte>(bytes), std::to_string(bytes), "device_bytes is 1000000",
                 "live 600000", "pending 0", "cached 300000", "set_limits");
  }
  EXPECT_EQ(device.stats().device, before);
}

TEST_F(Limits, ACapBelowWhatIsLiveIsRefusedAndChangesNoLimit) {
  const auto held = device.allocate<Byte>(mib, mf::Memory::pinned);
  const mf::Limits before = device.limits();
  EXPECT_FAILS(over_budget, device.set_limits({.device_bytes = 5, .pinned_bytes = mib - 1}), "pinned_bytes", "1048575",
               "1048576");
  EXPECT_EQ(device.limits(), before);
}

TEST_F(Limits, ALoweredCapHoldsEvenIfALiveBlockKeepsItsSlab) {
  auto small = device.allocate<Byte>(page);
  static_cast<void>(device.allocate<Byte>(9 * mib));
  device.set_limits({.device_bytes = mib});
  auto rest = device.allocate<Byte>(mib - page);
  EXPECT_FAILS(over_budget, device.allocate<Byte>(1));
  small = rest = {};
  stream.sync();
  EXPECT_LE(device.stats().device.reserved, mib);
}

TEST_F(Limits, SyncGivesBackWhatIsCachedBeyondTheLimit) {
  device.set_limits({.cached_bytes = 20 * mib});
  std::vector<mf::Buffer<Byte>> blocks(4);
  for (auto& block : blocks) block = device.allocate<Byte>(8 * mib);
  blocks.clear();
  stream.sync();
  EXPECT_EQ(device.stats().device.reserved, 16 * mib);
}

TEST_F(Limits, CopiesWorkWithinAnyStagingOrPinnedCap) {
  const Bytes data = random_bytes(mib);
  for (const mf::Limits& limits :
       {mf::Limits{.pinned_bytes = 256 * kib}, {.staging_bytes = 64 * kib}, {.pinned_bytes = 0, .staging_bytes = 0}}) {
    device.set_limits(limits);
    const auto buffer = device.allocate<Byte>(data.size());
    stream.fill(buffer, 0);
    stream.copy(data, buffer);
    EXPECT_TRUE(same_bytes(download(stream, buffer), data));
    EXPECT_LE(device.stats().staging_bytes, limits.staging_bytes);
    EXPECT_LE(device.stats().pinned.reserved, limits.pinned_bytes);
  }
}

}  // namespace

TEST(Thresholds, ComeFromTheEnvironmentWhenADeviceOpens) {
  const auto route_under = [](const char* device, const char* name, const char* value, auto copy) {
    setenv(name, value, 1);
    const std::shared_ptr<void> restore(nullptr, [=](void*) { unsetenv(name); });
    const mf::Stream stream = mf::Device::open(device).stream();
    const auto buffer = stream.allocate<Byte>(mib);
    stream.fill(buffer, 1);
    stream.sync();
    return copy(stream, buffer).route;
  };
  Bytes host(mib);
  const auto up = [&](const auto& stream, const auto& buffer) { return stream.copy(host, buffer); };
  const auto down = [&](const auto& stream, const auto& buffer) { return stream.copy(buffer, host); };
  const auto pieces = [&](const auto& stream, const auto& buffer) {
    std::vector<mf::Piece> list(100);
    for (std::size_t i = 0; i < list.size(); ++i) list[i] = {i * 2 * page, (2 * i + 1) * page, page};
    return stream.copy_pieces(buffer, buffer, list);
  };
  EXPECT_EQ(route_under("host", "MEMFERRY_DIRECT_UP_TO", "1M", up), mf::Route::direct);
  EXPECT_EQ(route_under("host", "MEMFERRY_DIRECT_UP_TO", "512K", up), mf::Route::driver);
  EXPECT_EQ(route_under("sim", "MEMFERRY_STAGE_UPLOADS_FROM", "2M", up), mf::Route::driver);
  EXPECT_EQ(route_under("sim", "MEMFERRY_STAGE_DOWNLOADS_FROM", "unlimited", down), mf::Route::driver);
  EXPECT_EQ(route_under("sim", "MEMFERRY_PACK_BELOW", "4K", pieces), mf::Route::driver);
  EXPECT_EQ(route_under("sim", "MEMFERRY_PACK_BELOW", "8K", pieces), mf::Route::packed);
  EXPECT_FAILS(invalid_argument, route_under("sim", "MEMFERRY_SLOT_BYTES", "12", up), "MEMFERRY_SLOT_BYTES",
               "12 bytes");
  EXPECT_FAILS(invalid_argument, route_under("host", "MEMFERRY_STREAMING_FROM", "soon", up), "'soon'");
}
