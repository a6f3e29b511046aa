// Each bug that the checker knows, beside the correct program that is closest to it.
#include "support/fixtures.hpp"

namespace {

using namespace std::chrono_literals;
using mf::sim::Checks;
using Way = mf::sim::Sharing;

class Checker : public OnSim {
 protected:
  mf::Buffer<Byte> named(const std::string& label, mf::Memory memory = mf::Memory::device) const {
    auto buffer = device.allocate<Byte>(page, memory);
    buffer.set_label(label);
    return buffer;
  }
  mf::Buffer<Byte> filled(const std::string& label, Byte value, mf::Memory memory = mf::Memory::device) const {
    auto buffer = named(label, memory);
    stream.fill(buffer, value);
    stream.sync();
    return buffer;
  }
  void start_afresh() {
    stream = device.stream();
    other = device.stream();
  }

  mf::Stream other = device.stream();
  const mf::Kernel copy{{.name = "copy", .host = [](const mf::Grid&, std::span<const Byte> in, std::span<Byte> out) {
                           std::ranges::copy(in, out.begin());
                         }}};
  const mf::Kernel increment{{.name = "increment", .host = [](const mf::Grid&, std::span<Byte> bytes) {
                                for (Byte& each : bytes) ++each;
                              }}};
};

TEST_F(Checker, ALabelNamesTheWholeAllocationAndEndsWithIt) {
  auto buffer = named(std::string(1000, 'x'));
  EXPECT_EQ(buffer.last(1).label(), std::string(1000, 'x'));
  buffer.first(1).set_label("weights");
  std::array<char, 4> cut{};
  std::uint64_t length = 0;
  EXPECT_EQ(mfy_buffer_get_label(buffer.c_handle(), cut.data(), cut.size(), &length), MFY_OK);
  EXPECT_STREQ(cut.data(), "wei");
  EXPECT_EQ(length, 7U);
  buffer = {};
  EXPECT_EQ(device.allocate<Byte>(page).label(), "");
  buffer.set_label("nothing to name");
  EXPECT_EQ(buffer.label(), "");
}

// Host memory that changes under a queued copy.

TEST_F(Checker, FindsASourceThatChangesBeforeItsCopyHasRun) {
  const auto weights = named("weights");
  Bytes plain(page);
  for (const auto& source :
       {device.allocate<Byte>(page, mf::Memory::pinned), device.pin(plain), device.borrow(plain)}) {
    source.set_label("batch");
    start_afresh();
    stream.copy(source.slice(16, 32), weights.first(32));
    ++source.span()[48];
    stream.record().wait();
    ++source.span()[47];

    stream.copy(source.slice(16, 32), weights.first(32));
    ++source.span()[47];
    EXPECT_FAILS(misuse, stream.sync(), "the host wrote within bytes 16 to 47 of 'batch'",
                 "copy from 'batch' to 'weights'");
  }
}

TEST_F(Checker, APinsDropWaitsForACopyThatHasAlreadyStagedIt) {
  const auto between = named("between", mf::Memory::pinned);
  const auto weights = named("weights");
  Bytes plain(page, 7);
  stream.copy(device.pin(plain), between, {mf::Route::staged});
  stream.copy(between, weights);
  EXPECT_TRUE(all_bytes_are(download(stream, weights), 7));
}

TEST_F(Checker, DetachingAStreamGivesItsReportOnce) {
  const auto source = named("batch", mf::Memory::pinned);
  stream.copy(source, named("weights"));
  ++source.span()[0];
  EXPECT_FAILS(misuse, stream.detach(), "the host wrote");
  EXPECT_NO_THROW(stream.detach());
}

TEST_F(Checker, LetsEarlierWorkChangeASource) {
  const auto pinned = filled("pinned", 1, mf::Memory::pinned);
  const auto target = named("target");
  const mf::Stream host = mf::Device::open("host").stream();
  const std::vector<std::function<void(Byte)>> writers{
      [&](Byte value) { stream.fill(pinned, value); },
      [&](Byte value) { stream.call([=] { std::ranges::fill(pinned.span(), value); }); },
      [&](Byte value) {
        other.fill(device.borrow(pinned.span(), std::make_shared<int>()), value), stream.wait(other.record());
      },
      [&](Byte value) {
        const mf::sim::Hold hold(other);
        host.wait(other.record());
        host.fill(pinned, value);
        stream.wait(host.record());
        stream.copy(pinned, target);
      }};
  Byte value = 1;
  for (const auto& write : writers) {
    write(++value);
    stream.copy(pinned, target);
    EXPECT_TRUE(all_bytes_are(download(stream, target), value));
  }
}

// Races.

TEST_F(Checker, FindsTwoStreamsOnTheSameBytesWhereOneWrites) {
  for (const mf::Memory memory : {mf::Memory::device, mf::Memory::shared, mf::Memory::pinned}) {
    const auto x = filled("x", 1, memory);
    const auto y = named("y");
    stream.fill(x.slice(100, 100), 2);
    EXPECT_FAILS(misuse, other.copy(x.drop_front(150), y.drop_front(150)), "bytes 150 to 199 of 'x'",
                 "the copy from 'x' to 'y' on stream 2 of sim:0 reads", "the fill of 'x' on stream 1 of sim:0 writes");
    EXPECT_FAILS(misuse, other.fill(x, 3), "bytes 100 to 199 of 'x'");
    EXPECT_FAILS(misuse, other.copy(Bytes(page), x), "upload");
    EXPECT_FAILS(misuse, download(other, x), "download");
    EXPECT_FAILS(misuse, other.map_read(x), "map");
    EXPECT_FAILS(misuse, other.launch(increment, 1, x), "launch of 'increment'");
    EXPECT_FAILS(misuse, mf::write_file(other, testing::TempDir() + "never", {x}), "file write");
    stream.flush();  // it has run, but the program cannot know that
    device.trim();
    EXPECT_FAILS(misuse, other.copy(x, y), "race");

    other.wait(stream.record());
    other.copy(x, y);
    EXPECT_FAILS(misuse, stream.fill(x.last(1), 3), "bytes 4095 to 4095 of 'x'", "stream 2 of sim:0 reads");
    other.sync();
  }
}

TEST_F(Checker, KnowsOneHostMemoryUnderAllItsNames) {
  Bytes plain(page);
  const auto x = filled("x", 1);
  const auto pin = device.pin(plain);
  stream.copy(x, pin);
  EXPECT_FAILS(misuse, other.copy(plain, named("y")), "race", "the host range at");
  EXPECT_FAILS(misuse, other.fill(device.borrow(plain), 0), "race");
}

TEST_F(Checker, TakesEachWayOfOrderingTwoStreams) {
  const auto x = named("x");
  const auto unrelated = filled("unrelated", 0);
  const mf::Stream host = mf::Device::open("host").stream();
  const mf::Stream peer = mf::Device::open("sim:1").stream();
  Bytes plain(page);
  const std::vector<std::function<void()>> ways{
      [&] { other.wait(stream.record()); },
      [&] { stream.sync(); },
      [&] { ASSERT_TRUE(stream.sync_for(1s)); },
      [&] { stream.record().wait(); },
      [&] { ASSERT_TRUE(stream.record().wait_for(1s)); },
      [&] {
        for (const mf::Event event = stream.record(); !event.ready();) {
        }
      },
      [&] { download(stream, unrelated); },
      [&] { stream.map_read(unrelated).unmap(); },
      [&] { stream.copy(unrelated, device.pin(plain)); },  // the pin's drop waits
      [&] {
        stream.copy(unrelated, device.borrow(plain, std::make_shared<int>()));
        stream.flush();
        device.trim(); /* releases the owner */
      },
      [&] { stream.call([] {}), stream.flush(); },  // it may have told the program
      [&] { peer.wait(stream.record()), other.wait(peer.record()); },
      [&] { host.wait(stream.record()), other.wait(host.record()); },
      [&] { host.wait(stream.record()), host.sync(); },
      [&] { stream.detach(); }};
  Byte value = 0;
  for (const auto& order : ways) {
    stream.fill(x, ++value);
    order();
    EXPECT_TRUE(all_bytes_are(download(other, x), value)) << int{value};
  }
}

TEST_F(Checker, AnEventOrdersOnlyWhatCameBeforeIt) {
  const auto x = named("x");
  const mf::Event early = stream.record();
  stream.fill(x, 1);
  other.wait(early);
  early.wait();
  EXPECT_FAILS(misuse, other.fill(x, 2), "race");
}

TEST_F(Checker, AllowsTwoReadersAndDisjointSlices) {
  const auto x = filled("x", 1);
  const auto y = named("y");
  const auto z = named("z");
  stream.launch(copy, 1, x, y);  // its parameter says that it only reads x
  other.launch(copy, 1, x, z);
  other.sync();
  stream.sync();
  stream.fill(x.first(101), 2);
  other.fill(x.drop_front(101), 3);
  stream.wait(other.record());
  EXPECT_EQ(download(stream, x.slice(100, 2)), (Bytes{2, 3}));
}

TEST_F(Checker, KnowsTheExactBytesOfViewsAndBatches) {
  const auto x = named("x");
  const mf::Tensor matrix(x, mf::Layout::dense(mf::dtype::uint8, {64, 64}));
  stream.copy(Bytes(page / 2, 1), matrix.slice(1, 0, 32, 2));
  other.copy(Bytes(page / 2, 2), matrix.slice(1, 63, 32, -2).transpose());
  EXPECT_FAILS(misuse, other.copy(Bytes(64), matrix.select(1, 6)), "bytes 6 to 6 of 'x'", "strided upload");
  other.copy_pieces(Bytes(2, 2), x, std::vector<mf::Piece>{{0, 9, 1}, {1, 3, 1}});
  EXPECT_FAILS(misuse, other.copy_pieces(Bytes(2), x, std::vector<mf::Piece>{{0, 3, 1}, {1, 8, 1}}),
               "bytes 8 to 8 of 'x'", "batched upload");
  stream.wait(other.record());
  EXPECT_EQ(download(stream, x.last(2)), (Bytes{1, 2}));
}

TEST_F(Checker, DoesNotHoldAReusedBlockToItsPast) {
  for (const mf::Memory memory : {mf::Memory::device, mf::Memory::pinned}) {
    device.set_limits({.device_bytes = mib, .pinned_bytes = mib});
    stream.fill(device.allocate<Byte>(mib, memory), 1);
    const auto reused = device.allocate<Byte>(mib, memory);
    if (memory == mf::Memory::device) {
      EXPECT_FAILS(misuse, download(other, reused), "before anything wrote it");
    }
    other.fill(reused, 2);
    EXPECT_TRUE(all_bytes_are(download(other, reused), 2));
  }
}

// Memory that nothing wrote.

TEST_F(Checker, FindsAReadOfDeviceMemoryThatNothingWrote) {
  for (const mf::Memory memory : {mf::Memory::device, mf::Memory::shared}) {
    const auto fresh = named("fresh", memory);
    const auto out = named("out");
    EXPECT_FAILS(misuse, download(stream, fresh), "the download from 'fresh'", "bytes 0 to 4095 of 'fresh'",
                 "allocation");
    EXPECT_FAILS(misuse, stream.copy(fresh, out), "before anything wrote it");
    EXPECT_FAILS(misuse, stream.map_read(fresh), "before anything wrote it");
    EXPECT_FAILS(misuse, stream.launch(copy, 1, fresh, out), "launch of 'copy'");
    stream.fill(fresh.first(10), 1);
    EXPECT_FAILS(misuse, download(stream, fresh.slice(10, 5)), "bytes 10 to 14 of 'fresh'");
    EXPECT_EQ(download(stream, fresh)[9], 1);  // padding and spare capacity may come along
  }
  Bytes home(page);
  const auto twin = device.import_host(home, {.sharing = mf::Sharing::never, .skip_upload = true});
  EXPECT_FAILS(misuse, stream.fetch(twin), "since the import");
}

TEST_F(Checker, CountsEachWayOfWriting) {
  const auto source = filled("source", 1);
  const mf::Stream host = mf::Device::open("host").stream();
  const std::vector<std::function<void(const mf::Buffer<Byte>&)>> ways{
      [&](const auto& x) { stream.launch(copy, 1, source, x); }, [&](const auto& x) { stream.map(x)[0] = 1; },
      [&](const auto& x) { *static_cast<Byte*>(stream.native(x).handle) = 1; },
      [&](const auto& x) { host.fill(x, 1), host.sync(); },
      [&](const auto& x) { mf::read_file(stream, "/proc/self/exe", {{0, x}}), stream.fill(x.first(1), 1); }};
  mf::sim::configure(device, {.checks = Checks::strict});
  for (const auto& write : ways) {
    const auto x = named("x");
    write(x);
    EXPECT_EQ(download(stream, x)[0], 1);
  }
}

TEST_F(Checker, CanBeStrictOrOff) {
  const auto x = named("x");
  stream.fill(x.first(10), 1);
  stream.fill(x.drop_front(12), 1);
  mf::sim::configure(device, {.checks = Checks::strict});
  EXPECT_FAILS(misuse, download(stream, x), "bytes 10 to 11 of 'x'");
  mf::sim::configure(device, {.checks = Checks::off});
  EXPECT_NO_THROW(download(other, x));
  for (const char* value : {"off", "sometimes"}) {
    setenv("MEMFERRY_SIM_CHECKS", value, 1);
    const auto read_fresh = [] {
      const auto peer = mf::Device::open("sim:1");
      download(peer.stream(), peer.allocate<int>(1));
    };
    EXPECT_EQ(fails_with(mf::ErrorCode::invalid_argument, read_fresh, {"MEMFERRY_SIM_CHECKS"}), *value == 's');
    if (*value == 'o') read_fresh();
  }
  unsetenv("MEMFERRY_SIM_CHECKS");
}

// Imports.

TEST_F(Checker, AMessageIntoASharedImportNeedsNoPublish) {
  mf::sim::configure(device, {.sharing = Way::coherent});
  Bytes home(page, 1);
  const auto halo = device.import_host(home);
  const auto out = named("out");
  mf::Team::alone(device).exchange(stream, filled("edge", 5), 0, halo, 0);
  stream.launch(copy, 1, halo, out);
  EXPECT_TRUE(all_bytes_are(download(stream, out), 5));
}

TEST_F(Checker, FindsAKernelThatReadsAnUnpublishedHome) {
  for (const Way way : {Way::none, Way::coherent, Way::private_copy}) {
    mf::sim::configure(device, {.sharing = way});
    for (const bool in_place : {false, true}) {
      start_afresh();
      Bytes home(page, 1);
      const auto out = named("out");
      const auto bound =
          device.import_host(home, {.sharing = way == Way::none ? mf::Sharing::never : mf::Sharing::require});
      bound.set_label("bound");
      const auto run = [&] {
        in_place ? stream.launch(increment, 1, bound) : stream.launch(copy, 1, bound, out);
        stream.sync();
      };
      run();
      run();
      home[7] = home[9] = 50;
      stream.publish(bound.slice(7, 3));
      run();
      stream.fetch(bound);
      run();
      home[7] = home[20] = home[30] = 70;
      stream.publish(bound.first(8));
      EXPECT_FAILS(misuse, run(), "bytes 20 to 30 of 'bound'", in_place ? "launch of 'increment'" : "launch of 'copy'",
                   "the host wrote");
    }
  }
}

TEST_F(Checker, LetsTheDeviceOverwriteAnUnpublishedHome) {
  const auto source = filled("source", 5);
  for (const Way way : {Way::none, Way::coherent, Way::private_copy}) {
    mf::sim::configure(device, {.sharing = way});
    Bytes home(page);
    const auto bound =
        device.import_host(home, {.sharing = way == Way::none ? mf::Sharing::never : mf::Sharing::require});
    const std::vector<std::function<void()>> overwrites{
        [&] { stream.launch(copy, 1, source, bound); }, [&] { stream.fill(bound, 5); },
        [&] { stream.copy(Bytes(page, 5), bound); }, [&] { std::ranges::fill(stream.map(bound), 5); },
        [&] { stream.call([&] { std::ranges::fill(home, 5); }), stream.publish(bound); }};
    for (const auto& overwrite : overwrites) {
      std::ranges::fill(home, 9);
      overwrite();
      stream.launch(increment, 1, bound);
      stream.copy(bound, home);
      EXPECT_TRUE(all_bytes_are(home, 6));
    }
  }
}

// Memory that goes away.

TEST_F(Checker, FindsMemoryUnmappedUnderAHandle) {
  const auto x = filled("x", 1);
  for (const bool imports : {false, true}) {
    for (const bool mapped_again : {false, true}) {
      for (const bool under_work : {false, true}) {
        start_afresh();
        const MappedPages pages(page);
        const auto attach = [&] {
          return imports ? device.import_host(pages.span(), {.sharing = mf::Sharing::never}) : device.pin(pages.span());
        };
        const auto use = [&](const mf::Buffer<Byte>& handle) {
          imports ? stream.fetch(handle) : stream.copy(x, handle);
        };
        const auto map_again = [&] {
          ASSERT_EQ(mmap(pages.data(), page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
                    pages.data());
        };
        use(attach());
        map_again();
        stream.sync();

        const auto handle = attach();
        handle.set_label("gone");
        if (under_work) use(handle);
        mapped_again ? map_again() : static_cast<void>(munmap(pages.data(), page));
        EXPECT_FAILS(misuse, under_work ? stream.sync() : use(handle), "unmapped", "bytes 0 to 4095 of", "'gone'",
                     imports ? "the fetch" : "the copy");
        if (!mapped_again) map_again();
        EXPECT_TRUE(all_bytes_are(pages.span(), 0));
      }
    }
  }
}

TEST_F(Checker, FindsThatOnceEvenIfTheHandleIsNotUsedAgain) {
  for (const bool dropped : {false, true}) {
    std::optional<MappedPages> pages(page);
    auto pin = device.pin(pages->span());
    pages.reset();
    testing::internal::CaptureStderr();
    if (dropped) pin = {};
    EXPECT_FAILS(misuse, stream.sync(), "unmapped", dropped ? "the drop" : "a sync");
    pin = {};
    EXPECT_EQ(testing::internal::GetCapturedStderr().starts_with("memferry: misuse: "), dropped);
    stream.sync();
  }
}

// Junk.

TEST_F(Checker, ADownloadIsJunkUntilItIsWaitedForEvenIfTheRightBytesWereThere) {
  const auto x = filled("x", 7);
  const auto y = named("y");
  Bytes home(page, 7);
  const auto pinned = filled("pinned", 7, mf::Memory::pinned);
  const auto twin = device.import_host(home, {.sharing = mf::Sharing::never});
  stream.copy(x.drop_back(1), pinned.drop_back(1));
  stream.fetch(twin);
  EXPECT_EQ(std::ranges::count(pinned.span(), 7), 1);
  EXPECT_EQ(std::ranges::count(home, 7), 0);
  stream.sync();
  EXPECT_TRUE(all_bytes_are(pinned.span(), 7) && all_bytes_are(home, 7));

  // Earlier work still gets the old bytes.
  stream.copy(pinned, y);
  stream.copy(y, pinned);
  EXPECT_EQ(std::ranges::count(pinned.span(), 7), 0);
  stream.sync();
  EXPECT_TRUE(all_bytes_are(pinned.span(), 7));
}

// Requests.

TEST_F(Checker, FindsWorkThatRacesWithARequestEvenIfThatHasFinished) {
  const Bytes data(page, 1);
  const auto weights = named("weights");
  const auto out = named("out");
  const mf::Request request = stream.start_copy(data, weights);
  while (request.progress().done != page) {
  }
  EXPECT_FAILS(misuse, stream.launch(copy, page, mf::Buffer<const Byte>(weights), out), "weights", "request");
  EXPECT_FAILS(misuse, other.start_copy(data, weights), "weights");
  other.wait(request);
  EXPECT_NO_THROW(other.copy(weights, out));
  other.sync();
  request.wait();
  EXPECT_NO_THROW(stream.fill(weights, 0));
}

TEST_F(Checker, FindsARequestThatRacesWithAnotherStream) {
  const auto weights = named("weights");
  Bytes back(page);
  other.fill(weights, 3);
  EXPECT_FAILS(misuse, stream.start_copy(weights, back), "weights");
  stream.wait(other.record());
  stream.start_copy(weights, back).wait();
  EXPECT_TRUE(all_bytes_are(back, 3));
}

TEST_F(Checker, FindsASourceThatChangesBeforeItsRequestIsWaitedFor) {
  Bytes data(page, 1);
  const mf::Request request = stream.start_copy(data, named("weights"));
  while (request.progress().done != page) {
  }
  ++data[9];
  EXPECT_FAILS(misuse, request.wait(), "the host wrote", "before it was waited for");
}

TEST_F(Checker, AFailedStreamLeavesNoJunk) {
  const auto x = filled("x", 1);
  const auto pinned = filled("pinned", 7, mf::Memory::pinned);
  mf::sim::inject(device, mf::sim::Fault::execution);
  stream.fill(x, 2);
  stream.copy(x, pinned);
  EXPECT_FAILS(driver, stream.sync());
  EXPECT_TRUE(all_bytes_are(download(other, pinned), 7));
}

}  // namespace
