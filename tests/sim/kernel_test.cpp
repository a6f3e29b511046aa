// What kernels, host functions and lent Buffers do while their stream is held.
#include "conformance/kernels.hpp"

namespace {

using namespace kernels;
using HeldKernels = OnSim;

TEST_F(HeldKernels, AreQueuedAndKeepWhatTheyUseUntilTheyHaveRun) {
  auto runs = std::make_shared<int>(0);
  const std::weak_ptr<int> watched = runs;
  mf::sim::Hold hold(stream);
  stream.launch(mf::Kernel({.name = "count", .host = [runs](const mf::Grid&, std::span<Word>) { ++*runs; }}), 1,
                device.allocate<Word>(mib));
  stream.call([runs] { EXPECT_EQ(*runs, 1); });
  EXPECT_EQ(*runs, 0);
  runs.reset();
  device.trim();
  EXPECT_EQ(watched.use_count(), 2);
  EXPECT_GE(device.stats().device.pending, mib * sizeof(Word));

  hold.release();
  stream.sync();
  EXPECT_TRUE(watched.expired());
  EXPECT_EQ(device.stats().device.pending, 0U);
}

TEST_F(HeldKernels, ThatFailSkipLaterWorkAndLetGoOfItsCaptures) {
  const auto ran = std::make_shared<bool>(false);
  mf::sim::Hold hold(stream);
  stream.launch(mf::Kernel({.name = "sync", .host = [&](const mf::Grid&) { stream.sync(); }}), 1);
  stream.call([ran] { *ran = true; });
  hold.release();
  EXPECT_FAILS(misuse, stream.sync(), "host function");
  stream = {};
  device = {};
  EXPECT_FALSE(*ran);
  EXPECT_EQ(ran.use_count(), 1);
}

TEST_F(HeldKernels, ThatTheDriverRefusesAreDestroyedByTheCaller) {
  const auto captured = std::make_shared<int>(0);
  mf::sim::inject(device, mf::sim::Fault::submission);
  EXPECT_FAILS(driver, stream.call([captured] { ++*captured; }));
  EXPECT_EQ(captured.use_count(), 1);
  stream.call([captured] { ++*captured; });
  stream.sync();
  EXPECT_EQ(*captured, 1);
}

TEST_F(HeldKernels, OfTheUsersOwnAreWaitedForByTheNextOwnerOfALentBuffer) {
  auto lent = device.allocate<Word>(mib);
  auto* const address = static_cast<Word*>(stream.native(lent).handle);
  stream.sync();  // the work that uses it is yet to be queued
  stream.call([address] { *address = 1; });
  lent = {};

  const mf::Stream other = device.stream();
  const auto next = other.allocate<Word>(mib).first(1);
  other.fill(next, 2);
  other.sync();
  stream.sync();
  EXPECT_EQ(download(other, next), Words{2});
}

TEST_F(HeldKernels, OnOneDeviceDoNotStopTheSameKernelOnAnother) {
  const mf::Kernel add = add_amount();
  const auto here = upload(stream, {1});
  const mf::Stream elsewhere = mf::Device::open("host").stream();
  const auto there = upload(elsewhere, {2});
  mf::sim::Hold hold(stream);
  stream.launch(add, 1, Word{1}, here, here, Word{10});
  elsewhere.launch(add, 1, Word{1}, there, there, Word{20});
  EXPECT_EQ(download(elsewhere, there), Words{22});
  hold.release();
  EXPECT_EQ(download(stream, here), Words{11});
}

}  // namespace
