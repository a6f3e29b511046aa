// Requests behind a held stream, with a failing driver, and over a slow link.
#include <thread>

#include "support/fixtures.hpp"

using namespace std::chrono_literals;
using HeldRequests = OnSim;

TEST_F(HeldRequests, TakeNothingUntilTheirStreamGetsThere) {
  const Bytes data = random_bytes(8 * mib);
  const auto buffer = device.allocate<Byte>(data.size());
  mf::sim::Hold hold(stream);
  stream.fill(buffer, 1);
  const mf::Request request = stream.start_copy(data, buffer);
  EXPECT_FALSE(request.wait_for(5ms));
  EXPECT_FALSE(request.ready());
  EXPECT_EQ(request.progress().done, 0U);
  EXPECT_EQ(device.stats().staging_bytes, 0U);
  EXPECT_EQ(counts().commands_queued, 1U);
  hold.release();
  EXPECT_EQ(request.wait().route, mf::Route::staged);
  EXPECT_TRUE(same_bytes(download(stream, buffer), data));
}

TEST_F(HeldRequests, AdvanceWithoutBeingAsked) {
  const Bytes data = random_bytes(8 * mib);
  const auto buffer = device.allocate<Byte>(data.size());
  stream.fill(buffer, 1);
  const mf::Request request = stream.start_copy(data, buffer);
  while (request.progress().done < data.size()) std::this_thread::sleep_for(100us);
  EXPECT_EQ(request.wait().bytes, data.size());
}

TEST_F(HeldRequests, StallNoRequestOfAnotherStream) {
  const Bytes data = random_bytes(mib);
  std::vector<mf::Request> stalled(40);
  mf::sim::Hold hold(stream);
  stream.fill(device.allocate<Byte>(1), 1);
  for (mf::Request& each : stalled) each = stream.start_copy(data, device.allocate<Byte>(mib));
  const auto other = device.stream();
  const auto buffer = device.allocate<Byte>(mib);
  other.fill(buffer, 0);
  other.start_copy(data, buffer).wait();
  EXPECT_TRUE(same_bytes(download(other, buffer), data));
  EXPECT_FALSE(stalled.front().ready());
  hold.release();
}

TEST_F(HeldRequests, HoldUpNoLaterWorkOnTheirStream) {
  mf::sim::configure(device, {.link = mf::sim::Link{.latency = 200ms}});
  const Bytes data = random_bytes(page);
  const mf::Request request = stream.start_copy(data, device.allocate<Byte>(page));
  stream.fill(device.allocate<Byte>(page), 1);
  stream.sync();
  EXPECT_EQ(request.progress().done, 0U);
}

TEST_F(HeldRequests, OneThatIsCancelledBeforeItBeginsWritesNothing) {
  const Bytes data = random_bytes(mib);
  const auto buffer = device.allocate<Byte>(mib);
  mf::sim::Hold hold(stream);
  stream.fill(buffer, 1);
  const mf::Request request = stream.start_copy(data, buffer);
  request.cancel();
  EXPECT_FAILS(cancelled, request.wait(), "cancelled after 0 of");
  EXPECT_FAILS(cancelled, request.ready());
  EXPECT_FAILS(cancelled, device.stream().wait(request));
  hold.release();
  EXPECT_TRUE(all_bytes_are(download(stream, buffer), 1));
}

TEST_F(HeldRequests, OneThatIsCancelledOnItsWayStopsEarly) {
  mf::sim::configure(device, {.link = mf::sim::Link{.bytes_per_second = 100 * mib}});
  device.set_limits({.staging_bytes = mib});
  const Bytes data(64 * mib);
  const mf::Request request = stream.start_copy(data, device.allocate<Byte>(data.size()));
  while (request.progress().done == 0) std::this_thread::sleep_for(100us);
  request.cancel();
  EXPECT_FAILS(cancelled, request.wait());
  EXPECT_LT(request.progress().done, data.size());
  device.trim();
  EXPECT_EQ(device.stats().device.reserved + device.stats().pinned.reserved, 0U);
}

TEST_F(HeldRequests, AFailureLeavesNothingAllocatedAndEverythingUsable) {
  const Bytes data = random_bytes(4 * mib);
  for (const mf::sim::Fault fault : {mf::sim::Fault::submission, mf::sim::Fault::execution}) {
    {
      const auto buffer = device.allocate<Byte>(data.size());
      mf::sim::inject(device, fault, {.skip = 3});
      const mf::Request request = stream.start_copy(data, buffer);
      EXPECT_FAILS(driver, request.wait());
      EXPECT_FAILS(driver, request.wait_for(0s));
      stream.start_copy(data, buffer).wait();
      EXPECT_TRUE(same_bytes(download(stream, buffer), data));
    }
    stream.sync();
    device.trim();
    EXPECT_EQ(device.stats().device.reserved + device.stats().pinned.reserved, 0U);
  }
}

TEST_F(HeldRequests, AFailureThatNobodyWaitedForIsReportedOnceBySync) {
  const Bytes data = random_bytes(mib);
  const auto buffer = device.allocate<Byte>(mib);
  mf::sim::inject(device, mf::sim::Fault::execution);
  static_cast<void>(stream.start_copy(data, buffer));
  EXPECT_FAILS(driver, stream.sync());
  EXPECT_NO_THROW(stream.sync());
}

TEST_F(HeldRequests, FailWithTheStreamThatTheyWaitFor) {
  const Bytes data = random_bytes(page);
  const auto buffer = device.allocate<Byte>(page);
  mf::sim::inject(device, mf::sim::Fault::execution);
  stream.fill(buffer, 1);
  EXPECT_FAILS(driver, stream.start_copy(data, buffer).wait());
  EXPECT_EQ(counts().commands_queued, 1U);
}

TEST_F(HeldRequests, WaitAllWaitsForTheRestWhenOneFails) {
  const Bytes data = random_bytes(8 * mib);
  mf::sim::Hold hold(stream);
  stream.fill(device.allocate<Byte>(1), 1);
  const std::array all{stream.start_copy(data, device.allocate<Byte>(data.size())),
                       stream.start_copy(data, device.allocate<Byte>(data.size()))};
  all[0].cancel();
  EXPECT_FAILS(cancelled, all[0].wait());
  hold.release();
  EXPECT_FAILS(cancelled, mf::wait_all(all));
  EXPECT_TRUE(all[1].ready());
}

TEST_F(HeldRequests, SyncForGivesUpOnOneThatWasDropped) {
  const auto source = device.allocate<Byte>(page, mf::Memory::pinned);
  mf::sim::configure(device, {.link = mf::sim::Link{.latency = 200ms}});
  static_cast<void>(stream.start_copy(source, device.allocate<Byte>(page)));
  EXPECT_FALSE(stream.sync_for(0s));
  stream.sync();
  EXPECT_EQ(counts().commands_run, 1U);
  EXPECT_EQ(device.stats().device.live, 0U);
}

TEST_F(HeldRequests, WithoutStagingMemoryTheyTakeASlowerWay) {
  const Bytes data = random_bytes(3 * mib);
  const auto buffer = device.allocate<Byte>(data.size());
  mf::sim::inject(device, mf::sim::Fault::allocation, {.count = mf::unlimited});
  Bytes back(data.size());
  stream.start_copy(data, buffer).wait();
  stream.start_copy(buffer, back).wait();
  EXPECT_TRUE(same_bytes(back, data));
  EXPECT_EQ(device.stats().staging_bytes, 0U);
}

TEST_F(HeldRequests, AnOwnerIsNeverDroppedOnOneOfTheLibrarysThreads) {
  const auto buffer = device.allocate<Byte>(mib);
  std::thread::id dropped_on;
  {
    const std::shared_ptr<Bytes> owner(new Bytes(mib), [&](Bytes* bytes) {
      dropped_on = std::this_thread::get_id();
      delete bytes;
    });
    static_cast<void>(stream.start_copy(device.borrow(*owner, owner), buffer));
  }
  while (device.stats().route(mf::Route::staged).bytes + device.stats().route(mf::Route::driver).bytes < mib)
    std::this_thread::sleep_for(100us);
  stream.sync();
  EXPECT_EQ(dropped_on, std::this_thread::get_id());
}

TEST_F(HeldRequests, AnAllocationWaitsForTheMemoryOfThoseThatWereDropped) {
  mf::sim::configure(device, {.link = mf::sim::Link{.latency = 2ms}});
  const auto source = device.allocate<Byte>(4 * mib, mf::Memory::pinned);
  device.set_limits({.device_bytes = 8 * mib});
  for (int i = 0; i < 10; ++i) EXPECT_NO_THROW(stream.start_copy(source, device.allocate<Byte>(4 * mib)));
}

TEST_F(HeldRequests, ASyncThatThrowsHasStillWaitedForThoseThatWereDropped) {
  mf::sim::configure(device, {.link = mf::sim::Link{.latency = 20ms}});
  const auto source = device.allocate<Byte>(page, mf::Memory::pinned);
  for (const bool stream_fails : {false, true}) {
    if (!stream_fails) {
      mf::sim::inject(device, mf::sim::Fault::submission);
      static_cast<void>(stream.start_copy(source, device.allocate<Byte>(page)));
    }
    static_cast<void>(stream.start_copy(source, device.allocate<Byte>(page)));
    if (stream_fails) stream.call([] { throw std::runtime_error("no"); });
    EXPECT_THROW(stream.sync(), mf::Error);
    EXPECT_EQ(device.stats().device.live, 0U);
  }
}

TEST_F(HeldRequests, ABlockedHostFunctionStallsNoFileOfAnotherStream) {
  const auto buffer = device.allocate<Byte>(8);
  const auto other = device.stream();
  std::atomic<bool> has_begun{false};
  std::atomic<bool> may_end{false};
  stream.call([&] {
    has_begun = true;
    while (!may_end) std::this_thread::sleep_for(100us);
  });
  const mf::Request behind = stream.start_copy(device.allocate<Byte>(8, mf::Memory::pinned), device.allocate<Byte>(8));
  while (!has_begun) std::this_thread::sleep_for(100us);
  EXPECT_TRUE(mf::start_read_file(other, "/proc/self/exe", {{0, buffer}}).wait_for(30s));
  may_end = true;
  behind.wait();
}

using SimLink = OnSim;

TEST_F(SimLink, TakesAtLeastItsTimeAndMovesBytesUnlessItOnlyKeepsTime) {
  const Bytes data = random_bytes(mib);
  const auto buffer = device.allocate<Byte>(mib);
  for (const bool keeps_time_only : {false, true}) {
    mf::sim::configure(device, {.link = mf::sim::Link{100 * mib, 5ms, keeps_time_only}});
    stream.fill(buffer, 0);
    const auto start = std::chrono::steady_clock::now();
    stream.copy(data, buffer);
    stream.sync();
    EXPECT_GE(std::chrono::steady_clock::now() - start, 14ms);
    mf::sim::configure(device, {.link = mf::sim::Link{}});
    EXPECT_TRUE(same_bytes(download(stream, buffer), keeps_time_only ? Bytes(mib) : data));
  }
}
