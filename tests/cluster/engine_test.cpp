// What only an engine under the test's control can show, and teams with no engine.
#include "thread_world.hpp"

namespace {

using Alone = EveryDevice;

TEST_F(Alone, SymmetricMemoryIsOrdinaryDeviceMemory) {
  const mf::Team team = mf::Team::alone(device);
  EXPECT_EQ(team.size(), 1);
  EXPECT_EQ(team.info().engine, "none");
  mf::Buffer<Byte> buffer = team.allocate<Byte>(mib);
  EXPECT_EQ(buffer.memory(), mf::Memory::device);
  EXPECT_EQ(device.stats().device.live, mib);
  stream.fill(buffer, 8);
  EXPECT_TRUE(all_bytes_are(download(stream, buffer), 8));
  team.free(buffer);
  EXPECT_EQ(device.stats().device.live, 0U);
}

TEST_F(Alone, TheRankReducesAndExchangesWithItself) {
  const mf::Team team = mf::Team::alone(device);
  const Bytes bytes = random_bytes(5 * mib);
  const mf::Buffer<Byte> a = device.allocate<Byte>(bytes.size());
  const mf::Buffer<Byte> b = device.allocate<Byte>(bytes.size());
  stream.copy(bytes, a);
  EXPECT_EQ(team.all_reduce(stream, a).route, mf::Route::none);
  team.exchange(stream, a, 0, b, 0);
  EXPECT_TRUE(same_bytes(download(stream, b), bytes));
  EXPECT_FAILS(size_mismatch, team.exchange(stream, a.first(1), 0, b, 0));
}

TEST_F(Alone, SymmetricScratchNeedsNoTeamAndOutlastsReleaseScratch) {
  mf::Scratch scratch(device, mf::ScratchKind::symmetric);
  scratch.reserve(kib);
  device.release_scratch();
  EXPECT_EQ(scratch.device<Byte>().memory(), mf::Memory::device);
  EXPECT_EQ(scratch.host<Byte>().size(), kib);
  scratch.release();
  EXPECT_EQ(device.stats().device.live, 0U);
}

TEST(Placement, RanksTakeTheDevicesInTurnUnlessOneIsNamed) {
  EXPECT_EQ(mf::open_device_for_rank(0, "sim").info().name, "sim:0");
  EXPECT_EQ(mf::open_device_for_rank(3, "sim").info().name, "sim:1");
  EXPECT_EQ(mf::open_device_for_rank(3, "sim:0").info().name, "sim:0");
  EXPECT_EQ(mf::open_device_for_rank(3, "host").info().name, "host");
  EXPECT_FAILS(invalid_argument, mf::open_device_for_rank(-1));
}

TEST(Placement, HostNamesPlaceMoreRanksThanOneAgreementHolds) {
  ThreadWorld world({.size = MFY_ENGINE_MAX_VALUES + 2, .has_messages = false});
  const mf::Device host = mf::Device::open("host");
  world.run([&](int rank) {
    const mf::TeamInfo info = mf::Team::on(world.engine(rank), host).info();
    EXPECT_EQ(info.node_rank, rank);
    EXPECT_EQ(info.node_size, MFY_ENGINE_MAX_VALUES + 2);
  });
}

TEST(Engines, AnIncompleteTableIsRefusedAndItsOwnerIsNotCalled) {
  ThreadWorld world({.size = 1});
  mfy_engine table = world.engine(0);
  table.test = nullptr;
  EXPECT_FAILS(invalid_argument, mf::Team::on(table), "test");
  table = world.engine(0);
  table.rank = 1;
  EXPECT_FAILS(invalid_argument, mf::Team::on(table), "rank 1 of 1");
  table = world.engine(0);
  table.no_rank = 1;
  EXPECT_FAILS(invalid_argument, mf::Team::on(table), "no_rank");
  EXPECT_EQ(world.owners_released, 0);
}

TEST(Engines, OneRanksWrongDeviceIsAnErrorOnAll) {
  ThreadWorld world({.heap_backend = MFY_BACKEND_SIM});
  world.run([&](int rank) {
    EXPECT_FAILS(invalid_argument, mf::Team::on(world.engine(rank), mf::Device::open(rank == 2 ? "host" : "sim")),
                 "cannot be on host");
  });
}

TEST(Engines, OneRanksNullResultIsAnErrorOnAll) {
  ThreadWorld world({});
  world.run([&](int rank) {
    const mfy_engine table = world.engine(rank);
    mfy_team* team = nullptr;
    EXPECT_EQ(mfy_team_create(&table, nullptr, rank == 1 ? nullptr : &team), MFY_ERROR_INVALID_ARGUMENT);
    EXPECT_EQ(team, nullptr);
  });
}

TEST(Engines, OneWithoutMessagesSaysSo) {
  ThreadWorld({.has_messages = false}).run_team([](const Rank& self) {
    const mf::Buffer<int> values = self.team.allocate<int>(4);
    EXPECT_FALSE(self.team.info().has_messages);
    EXPECT_FAILS(unsupported, self.team.send(self.stream, values, 0), "no messages");
    EXPECT_FAILS(unsupported, self.team.all_reduce(self.stream, values), "no messages");
  });
}

TEST(Engines, OneRanksFullHeapIsAnErrorOnAllAndScratchKeepsItsStorage) {
  ThreadWorld world({.size = 2});
  world.run_team([&](const Rank& self) {
    mf::Scratch scratch(self.team);
    scratch.reserve(kib);
    self.stream.fill(scratch.device<Byte>(), 6);
    world.rank_without_room = 1;
    EXPECT_FAILS(out_of_memory, scratch.reserve(mib), "the test has filled this heap");
    EXPECT_TRUE(all_bytes_are(download(self.stream, scratch.device<Byte>()), 6));
  });
  EXPECT_EQ(world.live_blocks, 1) << "freeing is collective, so the block that only rank 0 got has to stay";
}

TEST(Engines, DroppingATeamOrItsMemoryIsNeverCollective) {
  ThreadWorld world({.size = 2});
  world.run([&](int rank) {
    const mf::Team team = mf::Team::on(world.engine(rank));
    mf::Scratch scratch(team);
    scratch.reserve(kib);
    static_cast<void>(team.allocate<Byte>(kib));
  });
  EXPECT_EQ(world.live_blocks, 4);
  EXPECT_EQ(world.owners_released, 2);
}

TEST(Engines, AFailureOfTheEngineSticksToTheTeam) {
  ThreadWorld world({.size = 1});
  const Rank self(mf::Team::on(world.engine(0), mf::Device::open("host")));
  world.sends_fail = true;
  EXPECT_FAILS(driver, self.team.send(self.stream, mf::Buffer<Byte>(), 0), "threads failed", "cut the wire");
  EXPECT_FAILS(driver, self.team.barrier(), "cut the wire");
}

TEST(Engines, AHeapOnTheDeviceGivesDeviceBuffers) {
  const mf::Backend backend = mf::Device::open().info().backend;
  if (backend != mf::Backend::cuda && backend != mf::Backend::hip) GTEST_SKIP() << "only GPUs have such engines";
  ThreadWorld({.has_messages = false, .heap_backend = static_cast<mfy_backend>(backend)})
      .run_team([](const Rank& self) {
        mf::Scratch scratch(self.team);
        scratch.reserve(self.rank == 0 ? 100 : 200);
        EXPECT_EQ(scratch.device<Byte>().memory(), mf::Memory::device);
        EXPECT_EQ(self.stream.native(scratch.device<Byte>()).handle, self.team.address(scratch.device<Byte>()));
        self.stream.fill(scratch.device<Byte>(), 3);
        self.stream.copy(scratch.device<Byte>(), scratch.host<Byte>());
        self.stream.sync();
        EXPECT_TRUE(all_bytes_are(scratch.host<Byte>().span(), 3));
      });
}

/// Two ranks, each on a sim device of its own.
void on_sims(ThreadWorld& world, const std::function<void(const Rank&)>& body) {
  world.run([&](int rank) {
    const Rank self(mf::Team::on(world.engine(rank), mf::open_device_for_rank(rank, "sim")));
    body(self);
    self.team.close();
  });
}

TEST(SimRanks, AnEngineThatTakesDeviceAddressesGetsThem) {
  ThreadWorld world({.size = 2, .message_backend = MFY_BACKEND_SIM});
  on_sims(world, [](const Rank& self) {
    for (const std::size_t size : {kib, 3 * mib}) {
      const mf::Buffer<Byte> in = self.device.allocate<Byte>(size + 1).last(size);
      const mf::Buffer<Byte> out = self.holding(Rank::bytes_of(self.rank, size));
      EXPECT_EQ(self.team.exchange(self.stream, out, self.next(), in, self.next()).route,
                size == kib ? mf::Route::staged : mf::Route::direct);
      EXPECT_TRUE(same_bytes(download(self.stream, in), Rank::bytes_of(self.next(), size)));
    }
  });
  EXPECT_EQ(world.longest_message, 3 * mib);
}

TEST(SimRanks, StagingIsBoundedAndThenComesFromThePool) {
  ThreadWorld world({.size = 2});
  on_sims(world, [](const Rank& self) {
    const mf::Buffer<Byte> buffer = self.device.allocate<Byte>(24 * mib);
    self.stream.fill(buffer, 1);
    const auto move = [&] {
      return self.rank == 0 ? self.team.start_send(self.stream, buffer, 1)
                            : self.team.start_receive(self.stream, buffer, 0);
    };
    const mf::Request first = move();
    EXPECT_EQ(self.device.stats().pinned.live, 4 * mib);
    first.wait();
    const std::size_t allocations = mf::sim::counts(self.device).allocations;
    move().wait();
    EXPECT_EQ(mf::sim::counts(self.device).allocations, allocations);
  });
  EXPECT_EQ(world.longest_message, mib);
}

TEST(SimRanks, AHeldStreamStallsNeitherTheCallerNorALaterMessage) {
  ThreadWorld world({.size = 2});
  on_sims(world, [](const Rank& self) {
    const mf::Buffer<Byte> slow = self.holding(Bytes(2 * mib, 0));
    const mf::Buffer<Byte> quick = self.holding(Bytes(2 * mib, static_cast<Byte>(self.rank + 5)));
    self.stream.sync();
    const mf::Stream held = self.device.stream();
    mf::sim::Hold hold(held);
    held.fill(slow, static_cast<Byte>(self.rank + 1));
    const mf::Request first =
        self.rank == 0 ? self.team.start_send(held, slow, 1) : self.team.start_receive(held, slow, 0);
    self.rank == 0 ? self.team.send(self.stream, quick, 1) : self.team.receive(self.stream, quick, 0);
    EXPECT_FALSE(first.ready());
    hold.release();
    first.wait();
    EXPECT_TRUE(all_bytes_are(download(self.stream, slow), 1));
    EXPECT_TRUE(all_bytes_are(download(self.stream, quick), 5));
  });
}

TEST(SimRanks, ACopyThatFailsHalfWayIsAnErrorOnEveryRankThatNeededIt) {
  ThreadWorld world({.size = 2});
  on_sims(world, [](const Rank& self) {
    const mf::Buffer<int> values = self.device.allocate<int>(2 * mib);
    self.stream.fill(values, 0);
    self.stream.sync();
    if (self.rank == 0) mf::sim::inject(self.device, mf::sim::Fault::execution, {.skip = 5});
    EXPECT_FAILS(driver,
                 self.rank == 0 ? self.team.send(self.stream, values, 1) : self.team.receive(self.stream, values, 0),
                 self.rank == 0 ? "injected" : "rank 0 could not read");
    const mf::Buffer<int> fresh = self.holding(std::vector<int>(2 * mib));
    self.stream.sync();
    if (self.rank == 1) mf::sim::inject(self.device, mf::sim::Fault::submission, {.skip = 2});
    EXPECT_FAILS(driver, self.team.all_reduce(self.stream, fresh), "injected");
    const mf::Buffer<int> one = self.holding(std::vector{1});
    self.team.all_reduce(self.stream, one);
    EXPECT_EQ(download(self.stream, one)[0], 2);
  });
}

TEST(SimRanks, TheCheckerSeesASendOfWhatAnotherStreamStillWrites) {
  const Rank self(mf::Team::alone(mf::Device::open("sim")));
  const mf::Buffer<Byte> buffer = self.device.allocate<Byte>(kib, mf::Memory::pinned);
  const mf::Stream other = self.device.stream();
  other.fill(buffer, 1);
  EXPECT_FAILS(misuse, self.team.start_send(self.stream, buffer, 0), "send");
}

TEST(Engines, SymmetricMemoryIsRefusedOnceItsEngineIsFinalised) {
  ThreadWorld world({.size = 1});
  const mf::Stream stream = mf::Device::open().stream();
  const mf::Buffer<Byte> symmetric = mf::Team::on(world.engine(0), stream.device()).allocate<Byte>(kib);
  const mf::Buffer<Byte> ordinary = stream.allocate<Byte>(kib);
  world.is_running = false;
  EXPECT_FAILS(misuse, stream.fill(symmetric, 1), "threads", "finalised");
  EXPECT_FAILS(misuse, stream.copy(symmetric, ordinary), "finalised");
  EXPECT_FAILS(misuse, download(stream, symmetric.first(1)), "finalised");
  EXPECT_FAILS(misuse, stream.map_read(symmetric), "finalised");
  EXPECT_FAILS(misuse, symmetric.span(), "finalised");
  EXPECT_EQ(world.owners_released, 0) << "the Buffer still asks the engine, though its team has gone";
}

TEST(SimRanks, AFinalisedEngineIsNeverCalled) {
  ThreadWorld world({.size = 1});
  const Rank self(mf::Team::on(world.engine(0), mf::Device::open("sim")));
  const mf::Request request = self.team.start_receive(self.stream, mf::Buffer<Byte>(), 0);
  world.is_running = false;
  EXPECT_FAILS(misuse, request.wait(), "finalised");
  EXPECT_FAILS(misuse, self.team.allocate<Byte>(1), "finalised");
  EXPECT_FAILS(misuse, self.team.close(), "finalised");
  EXPECT_FAILS(misuse, mf::Team::on(world.engine(0)), "finalised");
}

}  // namespace
