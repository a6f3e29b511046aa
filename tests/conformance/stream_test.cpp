#include <thread>

#include "support/fixtures.hpp"

using namespace std::chrono_literals;
using Streams = EveryDevice;

TEST_F(Streams, SmallCopiesKeepOrderBehindLargeQueuedWork) {
  const auto buffer = device.allocate<int>(mib);
  const auto pinned = device.allocate<int>(mib, mf::Memory::pinned);
  for (int round = 1; round <= 3; ++round) {
    stream.fill(buffer, round);
    EXPECT_EQ(download(stream, buffer.last(1))[0], round);
    stream.fill(buffer, 0);
    stream.copy(std::array{round}, buffer.last(1));
    stream.copy(buffer, pinned);
    stream.fill(pinned.first(1), round);
    stream.sync();
    EXPECT_EQ(std::ranges::count(pinned.span(), round), 2);
  }
}

TEST_F(Streams, AnEventOrdersTwoStreamsOfAnyDevices) {
  for (const mf::Device& other : {device, mf::Device::open("sim:1"), mf::Device::open("host")}) {
    const auto theirs = other.stream();
    const auto buffer = device.allocate<int>(mib);
    const auto between = device.allocate<int>(mib, mf::Memory::pinned);
    const auto there = other.allocate<int>(mib);
    stream.fill(buffer, 6);
    stream.copy(buffer, between);
    theirs.wait(stream.record());
    theirs.copy(between, there);
    theirs.fill(there.first(1), 7);
    theirs.copy(there, between);
    stream.wait(theirs.record());
    stream.copy(between, buffer);
    const auto result = download(stream, buffer);
    EXPECT_EQ(result.front(), 7);
    EXPECT_EQ(result.back(), 6);
  }
}

TEST_F(Streams, DisjointSlicesMayBeWrittenOnTwoStreams) {
  const auto buffer = device.allocate<int>(mib);
  const auto other = device.stream();
  stream.fill(buffer.first(mib / 2), 1);
  other.fill(buffer.last(mib / 2), 2);
  stream.wait(other.record());
  EXPECT_EQ(download(stream, buffer.slice(mib / 2 - 1, 2)), (std::vector{1, 2}));
}

TEST_F(Streams, PollingAndTimedWaitsMakeProgress) {
  const auto buffer = device.allocate<int>(mib);
  const auto pinned = device.allocate<int>(mib, mf::Memory::pinned);
  const auto queue_round = [&](int value) {
    stream.fill(buffer, value);
    stream.copy(buffer, pinned);
  };
  queue_round(1);
  for (const mf::Event event = stream.record(); !event.ready();) {
  }
  EXPECT_EQ(pinned.span().back(), 1);
  queue_round(2);
  EXPECT_TRUE(stream.record().wait_for(std::chrono::hours::max()));
  EXPECT_EQ(pinned.span().back(), 2);
  queue_round(3);
  EXPECT_TRUE(stream.sync_for(60s));
  EXPECT_EQ(pinned.span().back(), 3);
}

TEST_F(Streams, TimedEventsMeasureTheWorkBetweenThem) {
  const auto buffer = device.allocate<int>(mib);
  const auto before = std::chrono::steady_clock::now();
  const auto start = stream.record({.timed = true});
  stream.fill(buffer, 0x01020304);
  const auto end = stream.record({.timed = true});
  const auto elapsed = end.elapsed_since(start);
  EXPECT_GT(elapsed, 0ns);
  EXPECT_LE(elapsed, std::chrono::steady_clock::now() - before);
  EXPECT_FAILS(invalid_argument, stream.record().elapsed_since(start), "timed");
  EXPECT_FAILS(invalid_argument, mf::Device::open("sim:1").stream().record({.timed = true}).elapsed_since(start),
               "one device");
}

TEST_F(Streams, WorkStillRunsAfterItsStreamAndBuffersAreDropped) {
  const auto pinned = device.allocate<int>(mib, mf::Memory::pinned);
  mf::Event done;
  {
    const auto own = device.stream();
    const auto buffer = own.allocate<int>(mib);
    own.fill(buffer, 3);
    own.copy(buffer, pinned);
    done = own.record();
  }
  stream.fill(stream.allocate<int>(mib), 4);
  stream.sync();
  done.wait();
  EXPECT_EQ(std::ranges::count(pinned.span(), 3), static_cast<long>(mib));
}

TEST_F(Streams, BorrowedMemoryWithNoOwnerMayBeFreedOnceItsBufferIsDropped) {
  const auto large = device.allocate<Byte>(8 * mib);
  const auto buffer = device.allocate<Byte>(mib);
  Bytes host(mib, 1);
  stream.fill(large, 0);  // so that the stream is behind
  stream.copy(device.borrow(host), buffer);
  std::ranges::fill(host, 2);
  stream.fill(large, 0);
  stream.copy(buffer, device.borrow(host));
  EXPECT_TRUE(all_bytes_are(host, 1));
}

TEST_F(Streams, WorkThatComesWhileAStreamIsDetachedIsRefusedOrDone) {
  const auto buffer = device.allocate<int>(mib / 4);
  stream.fill(buffer, 0);
  std::atomic<int> accepted{0};
  std::thread filling([&] {
    EXPECT_FAILS(
        misuse,
        [&] {
          for (;; ++accepted) stream.fill(buffer, accepted + 1);
        }(),
        "detached");
  });
  while (accepted < 3) std::this_thread::yield();
  stream.detach();
  filling.join();
  EXPECT_EQ(download(device.stream(), buffer).back(), accepted);
}

TEST_F(Streams, BorrowedMemoryIsCopiedInStreamOrder) {
  std::vector<int> host(200'000, 1);
  const auto lent = device.borrow(host);
  const auto a = device.allocate<int>(host.size());
  const auto b = device.allocate<int>(host.size());
  stream.fill(a, 2);
  stream.copy(a, lent);
  stream.copy(lent, b);
  stream.fill(lent, 3);
  EXPECT_EQ(download(stream, b), std::vector(host.size(), 2));
  EXPECT_EQ(host, std::vector(host.size(), 3));
}
