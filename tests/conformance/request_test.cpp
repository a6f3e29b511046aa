// Copies in the background.
#include "support/fixtures.hpp"

namespace {

using Requests = EveryDevice;

/// Waits for it, and returns whether it had finished before it was cancelled.
bool survives_cancelling(const mf::Request& request) {
  request.cancel();
  try {
    request.wait();
    return true;
  } catch (const mf::Error& error) {
    EXPECT_EQ(error.code(), mf::ErrorCode::cancelled) << error.what();
    return false;
  }
}

}  // namespace

TEST_F(Requests, MoveEverySizeBetweenEveryKindOfMemory) {
  for (const std::size_t size : {0UL, 1UL, page + 1, 300 * kib, 5 * mib + 3}) {
    const Bytes data = random_bytes(size, size);
    for (const mf::Memory memory : memories()) {
      const auto first = device.allocate<Byte>(size + 2, memory);
      const auto second = device.allocate<Byte>(size);
      Bytes back(size);
      stream.fill(first, 9);
      const mf::Request up = stream.start_copy(data, first.slice(1, size));
      EXPECT_EQ(up.wait().bytes, size);
      EXPECT_TRUE(up.ready());
      EXPECT_EQ(up.progress().done, size);
      EXPECT_EQ(up.progress().total, size);
      stream.start_copy(first.slice(1, size), second).wait();
      stream.start_copy(second, back).wait();
      EXPECT_TRUE(same_bytes(back, data));
      EXPECT_EQ(download(stream, first.first(1))[0] + download(stream, first.last(1))[0], 18);
    }
  }
}

TEST_F(Requests, TakeTheRouteOfTheBlockingCopyAndAreCounted) {
  const Bytes data = random_bytes(3 * mib);
  const auto buffer = device.allocate<Byte>(data.size());
  for (const mf::Route forced : {mf::Route::none, mf::Route::driver, mf::Route::staged}) {
    if (forced != mf::Route::none && info.backend == mf::Backend::host) continue;
    const mf::Route route = stream.copy(data, buffer, {forced}).route;
    stream.fill(buffer, 0);
    const std::size_t before = device.stats().route(route).bytes;
    EXPECT_EQ(stream.start_copy(data, buffer, {forced}).wait().route, route);
    EXPECT_EQ(device.stats().route(route).bytes - before, data.size());
    EXPECT_TRUE(same_bytes(download(stream, buffer), data));
  }
}

TEST_F(Requests, BeginAfterTheWorkOnTheirStream) {
  const auto buffer = device.allocate<Byte>(2 * mib);
  Bytes back(buffer.size());
  for (Byte round = 1; round <= 4; ++round) {
    stream.fill(buffer, round);
    stream.start_copy(buffer, back).wait();
    EXPECT_TRUE(all_bytes_are(back, round));
  }
}

TEST_F(Requests, AnotherStreamCanWaitForThem) {
  const auto first = device.allocate<Byte>(3 * mib);
  const auto second = device.allocate<Byte>(first.size());
  for (const mf::Stream& other : {device.stream(), stream, mf::Device::open("sim:1").stream()}) {
    const Bytes data = random_bytes(first.size(), device.stats().route(mf::Route::driver).bytes + 1);
    const mf::Request request = stream.start_copy(data, first);
    other.wait(request);
    other.copy(first, second);
    EXPECT_TRUE(same_bytes(download(other, second), data));
    stream.fill(first, 0);
    stream.sync();
  }
}

TEST_F(Requests, MoveTensorsOfAnyLayout) {
  constexpr std::size_t rows = 700;
  constexpr std::size_t columns = 900;
  const Bytes data = random_bytes(rows * columns);
  const mf::Layout dense = mf::Layout::dense(mf::dtype::uint8, {rows, columns});
  const mf::Layout turned = mf::Layout::dense(mf::dtype::uint8, {columns, rows}).transpose();
  const mf::Layout pitched = mf::Layout::pitched(mf::dtype::uint8, {rows, columns}, 1024);
  for (const mf::Layout& layout : {dense, turned, pitched}) {
    const mf::Tensor first(device.allocate<Byte>(rows * 1024), layout);
    const mf::Tensor second(device.allocate<Byte>(data.size()), dense);
    Bytes back(data.size());
    stream.start_copy(data, first).wait();
    stream.start_copy(first, second).wait();
    stream.start_copy(second, mf::HostTensor<Byte>(back, turned)).wait();
    EXPECT_EQ(back[5 * rows + 3], data[3 * columns + 5]);
    stream.start_copy(mf::HostTensor<const Byte>(back, turned), first).wait();
    stream.start_copy(first, back).wait();
    EXPECT_TRUE(same_bytes(back, data));
  }
}

TEST_F(Requests, ReachOtherDevicesAndImports) {
  const Bytes data = random_bytes(mib + 1);
  const MappedPages home(data.size());
  const auto own = device.allocate<Byte>(data.size());
  const auto far = mf::Device::open("sim:1").allocate<Byte>(data.size());
  const auto twin = device.import_host(home.span(0, data.size()), {.sharing = mf::Sharing::never});
  stream.start_copy(data, far).wait();
  stream.start_copy(far, own).wait();
  stream.start_copy(own, twin).wait();
  const std::span<Byte> at_home = home.span(0, data.size());
  stream.start_copy(twin, at_home).wait();
  EXPECT_TRUE(same_bytes(at_home, data));
}

TEST_F(Requests, AreRefusedInTheCallAsABlockingCopyIs) {
  const auto buffer = device.allocate<Byte>(100);
  const Bytes data(99);
  EXPECT_FAILS(size_mismatch, stream.start_copy(data, buffer));
  EXPECT_FAILS(overlap, stream.start_copy(buffer.first(60), buffer.last(60)));
  const auto view = stream.map_overwrite(buffer);
  EXPECT_FAILS(busy, stream.start_copy(data, buffer.first(99)));
  EXPECT_FAILS(invalid_argument, mf::Request().wait());
}

TEST_F(Requests, KeepTheirBuffersAndOutliveTheirStream) {
  const Bytes data = random_bytes(2 * mib);
  const auto target = device.allocate<Byte>(data.size());
  mf::Request request;
  {
    const mf::Stream own = device.stream();
    const auto source = own.allocate<Byte>(data.size());
    own.copy(data, source);
    request = own.start_copy(source, target);
  }
  stream.fill(device.allocate<Byte>(data.size()), 0);
  request.wait();
  EXPECT_TRUE(same_bytes(download(stream, target), data));
  EXPECT_EQ(device.stats().device.live, data.size());
}

TEST_F(Requests, ADropWaitsOverAHostRangeAndIsOtherwiseLeftToSync) {
  const Bytes data = random_bytes(4 * mib);
  const auto first = device.allocate<Byte>(data.size());
  const auto second = device.allocate<Byte>(data.size());
  Bytes source = data;
  static_cast<void>(stream.start_copy(source, first));
  std::ranges::fill(source, 0);
  static_cast<void>(stream.start_copy(first, second));
  stream.sync();
  EXPECT_TRUE(same_bytes(download(stream, second), data));
}

TEST_F(Requests, AMappingWaitsForThoseThatWriteItsBuffer) {
  const Bytes data = random_bytes(4 * mib);
  for (const mf::Memory memory : memories()) {
    const auto buffer = device.allocate<Byte>(data.size(), memory);
    const mf::Request request = stream.start_copy(data, buffer);
    EXPECT_TRUE(same_bytes(stream.map_read(buffer).span(), data));
  }
}

TEST_F(Requests, ManyShareLittleStagingOrNone) {
  constexpr std::size_t part = 70 * kib;
  const Bytes data = random_bytes(40 * part);
  const auto buffer = device.allocate<Byte>(data.size());
  for (const std::size_t cap : {0UL, 2 * page, mib}) {
    device.set_limits({.staging_bytes = cap});
    const mf::CopyOptions way{cap == 0 || info.backend == mf::Backend::host ? mf::Route::none : mf::Route::staged};
    Bytes back(data.size());
    stream.fill(buffer, 0);
    for (const bool up : {true, false}) {
      std::vector<mf::Request> all;
      for (std::size_t at = 0; at < data.size(); at += part) {
        all.push_back(up ? stream.start_copy(std::span(data).subspan(at, part), buffer.slice(at, part), way)
                         : stream.start_copy(buffer.slice(at, part), std::span(back).subspan(at, part), way));
      }
      EXPECT_EQ(mf::wait_all(all).back().bytes, part);
    }
    EXPECT_TRUE(same_bytes(back, data));
    EXPECT_LE(device.stats().staging_bytes, cap);
  }
}

TEST_F(Requests, CancellingAtAnyTimeLeavesNothingAllocatedAndTheStreamUsable) {
  const Bytes data = random_bytes(6 * mib);
  for (std::size_t after = 0; after <= data.size(); after += 2 * mib) {
    const auto buffer = device.allocate<Byte>(data.size());
    const mf::Request request = stream.start_copy(data, buffer);
    while (request.progress().done < after) static_cast<void>(request.wait_for(std::chrono::microseconds(20)));
    if (!survives_cancelling(request)) stream.copy(data, buffer);
    EXPECT_TRUE(same_bytes(download(stream, buffer), data));
  }
  stream.sync();
  device.trim();
  EXPECT_EQ(device.stats().device.reserved + device.stats().pinned.reserved, 0U);
}

TEST_F(Requests, MessagesAndTransfersAreWaitedForTogether) {
  const mf::Team team = mf::Team::alone(device);
  const Bytes data = random_bytes(mib);
  const std::array buffers{device.allocate<Byte>(mib), device.allocate<Byte>(mib), device.allocate<Byte>(mib)};
  stream.copy(data, buffers[0]);
  const std::vector moved = mf::wait_all({team.start_receive(stream, buffers[1], 0),
                                          stream.start_copy(data, buffers[2]), team.start_send(stream, buffers[0], 0)});
  EXPECT_EQ(moved[0].bytes + moved[1].bytes + moved[2].bytes, 3 * mib);
  EXPECT_TRUE(same_bytes(download(stream, buffers[1]), data) && same_bytes(download(stream, buffers[2]), data));
}
