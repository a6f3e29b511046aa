#include <thread>

#include "support/fixtures.hpp"

namespace {

class HostFunctions : public EveryDevice {
 protected:
  mf::Buffer<int> pinned = device.allocate<int>(1, mf::Memory::pinned);
  mf::Buffer<int> on_device = device.allocate<int>(1);
  int& cell = pinned.span()[0];
};

TEST_F(HostFunctions, RunInStreamOrder) {
  stream.fill(on_device, 1);
  for (int round = 0; round < 3; ++round) {
    stream.copy(on_device, pinned);
    stream.call([this, round] { cell = 10 * cell + round; });
    stream.copy(pinned, on_device);
  }
  EXPECT_EQ(download(stream, on_device)[0], 1012);
}

TEST_F(HostFunctions, WaitForAnotherStreamsEvent) {
  const mf::Stream other = device.stream();
  int seen = 0;
  other.fill(on_device, 5);
  other.copy(on_device, pinned);
  stream.wait(other.record());
  stream.call([&] { seen = cell; });
  stream.record().wait();
  EXPECT_EQ(seen, 5);
}

TEST_F(HostFunctions, GetMisuseFromEachCallThatWaitsOrQueues) {
  const mf::Stream other = device.stream();
  const mf::Event event = stream.record();
  const mf::Kernel kernel({.name = "nothing", .host = [](const mf::Grid&) {}});
  bool ran = false;
  stream.call([&] {
    std::array<int, 1> plain{};
    for (const mf::Stream& any : {stream, other}) {
      EXPECT_FAILS(misuse, any.sync(), "host function");
      EXPECT_FAILS(misuse, any.flush());
      EXPECT_FAILS(misuse, any.copy(on_device, plain));
      EXPECT_FAILS(misuse, any.copy(plain, on_device));
      EXPECT_FAILS(misuse, any.copy(pinned, on_device));
      EXPECT_FAILS(misuse, any.fill(on_device, 0));
      EXPECT_FAILS(misuse, any.map(on_device));
      EXPECT_FAILS(misuse, any.record());
      EXPECT_FAILS(misuse, any.wait(event));
      EXPECT_FAILS(misuse, any.call([] {}));
      EXPECT_FAILS(misuse, any.launch(kernel, 1));
      EXPECT_FAILS(misuse, any.native(on_device));
      EXPECT_FAILS(misuse, any.detach());
    }
    EXPECT_FAILS(misuse, event.wait());
    EXPECT_FAILS(misuse, device.allocate<int>(1));
    EXPECT_FAILS(misuse, device.pin(plain));
    EXPECT_FAILS(misuse, device.stream());
    EXPECT_FAILS(misuse, device.trim());
    pinned.first(1).span()[0] = 3;  // slicing and span() need no driver
    ran = true;
  });
  stream.sync();
  EXPECT_TRUE(ran);
  EXPECT_EQ(cell, 3);
}

TEST_F(HostFunctions, AreDestroyedOnTheUsersThreadWhereTheirCapturesMayCallMemferry) {
  std::thread::id destroyed_on;
  const auto note = [&](const int* value) {
    delete value;
    device.stream().sync();
    destroyed_on = std::this_thread::get_id();
  };
  stream.call([this, move_only = std::unique_ptr<int, decltype(note)>(new int(8), note)] { cell = *move_only; });
  stream.sync();
  EXPECT_EQ(cell, 8);
  EXPECT_EQ(destroyed_on, std::this_thread::get_id());
}

TEST_F(HostFunctions, MayDropLastHandlesThatWouldWaitForThem) {
  const MappedPages pages(page);
  auto pin = device.pin(pages.span());
  mf::Stream other = device.stream();
  stream.copy(pin.first(sizeof(int)).as<int>(), on_device);
  stream.call([&] {
    pin = {};
    other = {};
    on_device = {};
  });
  stream.sync();
  EXPECT_FALSE(device.find_pinned(pages.data()));
  EXPECT_EQ(device.stats().device.live, 0U);
}

TEST_F(HostFunctions, ThatThrowFailTheirStreamAndNoOther) {
  const auto captured = std::make_shared<bool>(false);
  const mf::Event before = stream.record();
  stream.call([] { throw mf::Error(mf::ErrorCode::io, "the disk is full"); });
  // Reported here if the first has run already, and else at the sync.
  EXPECT_FAILS(io, (stream.call([captured] { *captured = true; }), stream.sync()), "the disk is full");
  EXPECT_FAILS(io, stream.fill(on_device, 0), "the disk is full");
  EXPECT_NO_THROW(before.wait());

  const mf::Stream other = device.stream();
  other.call([] { throw std::logic_error("not one of ours"); });
  EXPECT_FAILS(misuse, other.sync(), "not one of ours");

  stream = device.stream();
  stream.fill(on_device, 4);
  EXPECT_EQ(download(stream, on_device)[0], 4);
  EXPECT_FALSE(*captured);
}

TEST_F(HostFunctions, InCAreGivenTheirOwnersDataAndReleaseItOnce) {
  std::string log;
  const auto run = [](void* given) -> mfy_status {
    *static_cast<std::string*>(given) += "ran ";
    return MFY_OK;
  };
  const auto release = [](void* given) { *static_cast<std::string*>(given) += "released"; };
  EXPECT_EQ(mfy_stream_call(stream.c_handle(), nullptr, {release, &log}), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(mfy_stream_call(stream.c_handle(), run, {nullptr, &log}), MFY_OK);
  EXPECT_EQ(mfy_stream_call(stream.c_handle(), run, {release, &log}), MFY_OK);
  stream.sync();
  EXPECT_EQ(log, "ran ran released");

  EXPECT_EQ(mfy_stream_call(stream.c_handle(), [](void*) { return mfy_fail(MFY_ERROR_IO, "from C"); }, {}), MFY_OK);
  EXPECT_FAILS(io, stream.sync(), "from C");
}

}  // namespace
