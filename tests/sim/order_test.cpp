// What waits and what does not, shown on streams that are held.
#include <future>

#include "support/fixtures.hpp"

using namespace std::chrono_literals;
using Order = OnSim;

TEST_F(Order, FreshMemoryIsJunkAndWorkRunsLate) {
  const auto pinned = device.allocate<int>(4, mf::Memory::pinned);
  const int junk = pinned.span()[0];
  EXPECT_NE(junk, 0);
  stream.fill(pinned, 1);
  const auto event = stream.record();
  EXPECT_FALSE(event.ready());
  EXPECT_EQ(pinned.span()[0], junk);
  stream.flush();
  EXPECT_EQ(pinned.span()[0], 1);
}

TEST_F(Order, AFullQueueRunsItsOldestWork) {
  const auto pinned = device.allocate<int>(1, mf::Memory::pinned);
  for (int i = 0; i < 5000; ++i) stream.fill(pinned, i);
  EXPECT_GT(counts().commands_run, 0U);
  EXPECT_LT(counts().commands_run, 5000U);
}

TEST_F(Order, APinnedBlockIsNotReusedUnderAQueuedUpload) {
  const auto buffer = device.allocate<Byte>(100);
  auto pinned = device.allocate<Byte>(page, mf::Memory::pinned);
  std::ranges::fill(pinned.span(), 0x11);
  mf::sim::Hold hold(stream);
  stream.copy(pinned.slice(50, 100), buffer);
  pinned = {};
  pinned = stream.allocate<Byte>(page, mf::Memory::pinned);
  std::ranges::fill(pinned.span(), 0x22);
  hold.release();
  EXPECT_TRUE(all_bytes_are(download(stream, buffer), 0x11));
}

TEST_F(Order, AnUploadHasReadItsSourceOnReturn) {
  Bytes plain(mib);
  const auto pinned = device.allocate<Byte>(mib, mf::Memory::pinned);
  for (const std::span<Byte> source : {std::span(plain), pinned.span()}) {
    for (const mf::Memory memory : {mf::Memory::device, mf::Memory::shared, mf::Memory::pinned}) {
      const auto buffer = device.allocate<Byte>(mib, memory);
      std::ranges::fill(source, 1);
      mf::sim::Hold hold(stream);
      EXPECT_EQ(stream.copy(source, buffer).route, mf::Route::staged);
      std::ranges::fill(source, 2);
      hold.release();
      EXPECT_TRUE(all_bytes_are(download(stream, buffer), 1));
    }
  }
}

TEST_F(Order, ALargeUploadFromPinnedMemoryWaitsInsteadOfStaging) {
  const auto pinned = device.allocate<Byte>(8 * mib, mf::Memory::pinned);
  const auto buffer = device.allocate<Byte>(8 * mib);
  std::ranges::fill(pinned.span(), 1);
  stream.fill(buffer, 0);
  EXPECT_EQ(stream.copy(pinned.span(), buffer).route, mf::Route::driver);
  EXPECT_EQ(counts().commands_run, counts().commands_queued);
}

TEST_F(Order, ADownloadToARangeWaitsAndOneToABufferDoesNot) {
  for (const std::size_t size : {4UL, 64 * mib}) {
    const auto buffer = device.allocate<Byte>(size);
    const auto pinned = device.allocate<Byte>(size, mf::Memory::pinned);
    Bytes plain(size);
    Byte value = 7;
    for (const auto& target : {pinned, device.borrow(plain)}) {
      stream.fill(buffer, value);
      stream.copy(buffer, target.span());
      EXPECT_TRUE(all_bytes_are(target.span(), value));
      mf::sim::Hold hold(stream);
      stream.fill(buffer, ++value);
      stream.copy(buffer, target);
      const auto arrived = stream.record();
      EXPECT_FALSE(arrived.wait_for(100us));
      hold.release();
      while (!arrived.ready()) {
      }
      EXPECT_TRUE(all_bytes_are(target.span(), value++));
    }
  }
}

TEST_F(Order, AnEventDoesNotWaitForLaterWork) {
  mf::sim::configure(device, {.checks = mf::sim::Checks::off});  // a second stream peeks at what has run
  const auto buffer = device.allocate<Byte>(mib);
  stream.copy(Bytes(mib, 1), buffer);
  const auto first = stream.record();
  const mf::sim::Hold hold(stream);
  stream.copy(Bytes(mib, 2), buffer);
  first.wait();
  EXPECT_TRUE(all_bytes_are(download(device.stream(), buffer), 1));
  EXPECT_FALSE(stream.sync_for(100us));
}

TEST_F(Order, QueuedCallsReturnOnAHeldStream) {
  const auto other = mf::Device::open("sim:1");
  std::vector<int> plain(100, 1);
  const auto pinned = device.allocate<int>(100, mf::Memory::pinned);
  const auto waiting = device.stream();
  const auto borrowed = device.borrow(plain);
  {
    const mf::sim::Hold hold(stream);
    const auto a = device.allocate<int>(100);
    const auto peer = other.allocate<int>(100);
    stream.copy(borrowed, a);
    stream.fill(a.first(3).as<std::array<int, 3>>(), {2, 3, 4});
    EXPECT_EQ(stream.copy(a, peer).route, mf::Route::driver);
    waiting.wait(stream.record());
    waiting.copy(peer, pinned);
    waiting.flush();
    device.trim();
    EXPECT_EQ(pinned.span().size(), 100U);
    EXPECT_EQ(device.stats().device.live, 512U);
    EXPECT_EQ(counts().commands_run, 0U);
  }
  EXPECT_GT(device.stats().device.pending, 0U);
  waiting.sync();
  EXPECT_EQ(std::vector(pinned.span().begin(), pinned.span().begin() + 4), (std::vector{2, 3, 4, 1}));
}

TEST_F(Order, MapWaitsAndItsUnmapIsQueued) {
  mf::sim::configure(device, {.checks = mf::sim::Checks::off});  // a second stream peeks at what has run
  const auto buffer = device.allocate<int>(4);
  mf::sim::Hold first(stream);
  stream.fill(buffer, 1);
  auto mapped = std::async(std::launch::async, [&] { return stream.map(buffer); });
  EXPECT_EQ(mapped.wait_for(1ms), std::future_status::timeout);
  first.release();
  auto view = mapped.get();
  view[0] += 1;
  mf::sim::Hold second(stream);
  view.unmap();
  EXPECT_EQ(download(device.stream(), buffer)[0], 1);
  second.release();
  EXPECT_EQ(download(stream, buffer)[0], 2);
}

TEST_F(Order, CopiesAndDropsRecordNoEvent) {
  const auto pinned = device.allocate<int>(100, mf::Memory::pinned);
  for (int i = 0; i < 10; ++i) {
    const auto buffer = stream.allocate<int>(100);
    stream.copy(pinned, buffer);
    stream.copy(std::vector(100, i), buffer);
  }
  EXPECT_LE(counts().events, 1U);
}

TEST_F(Order, AnotherBackEndsStreamWaitsForAHeldOne) {
  const auto host = mf::Device::open("host").stream();
  const auto pinned = device.allocate<int>(1, mf::Memory::pinned);
  mf::sim::Hold hold(stream);
  stream.fill(pinned, 5);
  host.wait(stream.record());
  EXPECT_FALSE(host.sync_for(100us));
  hold.release();
  EXPECT_EQ(download(host, pinned)[0], 5);
}
