// How far the failure of queued work reaches.
#include <thread>

#include "support/fixtures.hpp"

namespace {

class FailedWork : public EveryDevice {
 protected:
  ~FailedWork() override { let_it_fail(); }

  /// Where the device queues host functions, this one fails only after let_it_fail.
  void doom(const mf::Stream& doomed) const {
    doomed.call([gate = gate_, caller = std::this_thread::get_id()] {
      if (std::this_thread::get_id() != caller) gate->wait(false);
      throw mf::Error(mf::ErrorCode::io, "the disk is full");
    });
  }
  void let_it_fail() const {
    *gate_ = true;
    gate_->notify_all();
  }
  /// Elsewhere the function has run by now, and the stream refuses this.
  static void queue_behind(const std::function<void()>& work) {
    try {
      work();
    } catch (const mf::Error& error) {
      EXPECT_EQ(error.code(), mf::ErrorCode::io);
    }
  }

 private:
  std::shared_ptr<std::atomic<bool>> gate_ = std::make_shared<std::atomic<bool>>(false);
};

TEST_F(FailedWork, FailsEachStreamThatWaitsForIt) {
  const mf::Stream second = device.stream();
  const mf::Stream third = device.stream();
  const auto buffer = device.allocate<Byte>(page);
  second.fill(buffer, 1);
  second.wait(stream.record());
  const mf::Event before = second.record();
  const auto ran = std::make_shared<bool>(false);
  const auto consume = [&] {
    doom(stream);
    second.wait(stream.record());
    third.wait(second.record());
    third.call([ran] { *ran = true; });
    let_it_fail();
    download(third, buffer);
  };
  EXPECT_FAILS(io, consume(), "the disk is full");
  EXPECT_FALSE(*ran);
  EXPECT_NO_THROW(before.wait());
}

TEST_F(FailedWork, StaysWithAnEventWhoseStreamIsGone) {
  mf::Event after;
  doom(stream);
  queue_behind([&] { after = stream.record(); });
  if (!after) GTEST_SKIP() << "the device runs host functions during the call";
  let_it_fail();
  EXPECT_FAILS(io, stream.sync());
  stream = {};
  device.trim();
  EXPECT_FAILS(io, device.stream().wait(after), "the disk is full");
}

TEST_F(FailedWork, SparesAStreamThatOnlyUsesTheSameMemory) {
  device.set_limits({.device_bytes = 3 * mib / 2});
  const mf::Stream other = device.stream();
  auto buffer = stream.allocate<Byte>(mib);
  stream.fill(buffer, 1);
  doom(stream);
  queue_behind([&] { stream.fill(buffer, 2); });
  buffer = {};
  buffer = other.allocate<Byte>(mib);
  other.fill(buffer, 3);
  let_it_fail();
  EXPECT_TRUE(all_bytes_are(download(other, buffer), 3));
  EXPECT_FAILS(io, stream.sync());
}

TEST_F(FailedWork, LetsGoOfItsMemoryAndOwners) {
  const MappedPages pages(page);
  const auto owner = std::make_shared<int>();
  {
    const auto buffer = device.allocate<Byte>(page);
    const auto pin = device.pin(pages.span(), owner);
    stream.copy(pin, buffer);
    doom(stream);
    queue_behind([&] { stream.copy(pin, buffer); });
  }
  let_it_fail();
  EXPECT_FAILS(io, stream.sync());
  device.trim();
  EXPECT_EQ(device.stats().device.reserved, 0U);
  EXPECT_EQ(owner.use_count(), 1);
}

}  // namespace
