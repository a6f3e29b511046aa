// The MPI adapter, and the ranks that MPI gives the other tests.
#include <memferry/interop/mpi.hpp>
#include <thread>

#include "ranks.hpp"

extern "C" mfy_status sum_of_ranks_in_c(int* sum);

namespace {
bool refuses_windows = false;
bool ranks_are_nodes = false;
bool expects_two_nodes = false;
int thread_level = MPI_THREAD_FUNNELED;
}  // namespace

// MPI's profiling interface lets a program stand in for a call.
int MPI_Win_allocate_shared(MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void* base, MPI_Win* window) {
  const int code = PMPI_Win_allocate_shared(size, unit, info, comm, base, window);
  return refuses_windows ? MPI_ERR_NO_MEM : code;
}

int MPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm* part) {
  return ranks_are_nodes ? MPI_Comm_dup(MPI_COMM_SELF, part) : PMPI_Comm_split_type(comm, type, key, info, part);
}

void on_ranks(const std::function<void(const Rank&)>& body) {
  const Rank self(mf::mpi::team(MPI_COMM_WORLD));
  EXPECT_TRUE(!expects_two_nodes || self.team.info().node_size == 1);
  body(self);
  self.team.close();
  self.stream.sync();  // reports what the checker has found in a drop
}

namespace {

void expect_one_sided_calls_on(int flavour) {
  on_ranks([&](const Rank& self) {
    const mf::Buffer<int> values = self.team.allocate<int>(3);
    self.stream.copy(self.holding(std::vector{self.rank + 10, 0, 0}), values);
    self.stream.sync();
    const mf::mpi::Window first = mf::mpi::window(self.team, values, self.next());
    const mf::mpi::Window second = mf::mpi::window(self.team, values.slice(1, 1), self.next());
    const mf::mpi::Window third = mf::mpi::window(self.team, values.last(1), 0);
    int* made_as = nullptr;
    int got = 0;
    MPI_Win_get_attr(first.handle, MPI_WIN_CREATE_FLAVOR, &made_as, &got);
    EXPECT_EQ(*made_as, flavour);
    const int one = 1;
    MPI_Win_fence(0, first.handle);
    MPI_Get(&got, 1, MPI_INT, self.next(), first.displacement, 1, MPI_INT, first.handle);
    MPI_Put(self.team.address(values), 1, MPI_INT, self.next(), second.displacement, 1, MPI_INT, second.handle);
    MPI_Accumulate(&one, 1, MPI_INT, 0, third.displacement, 1, MPI_INT, MPI_SUM, third.handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, first.handle);
    EXPECT_EQ(got, self.next() + 10);
    EXPECT_EQ(download(self.stream, values),
              (std::vector{self.rank + 10, self.previous() + 10, self.rank == 0 ? self.size : 0}));
    MPI_Allreduce(MPI_IN_PLACE, self.team.address(values), 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    EXPECT_EQ(download(self.stream, values)[0], 10);
    EXPECT_FAILS(out_of_range, mf::mpi::window(self.team, values, self.size));
    const mf::Team alone = mf::Team::alone(self.device);
    EXPECT_FAILS(invalid_argument, mf::mpi::window(alone, alone.allocate<int>(1), 0), "not on MPI");
  });
}

TEST(Mpi, PutGetAndAccumulateTakeASymmetricBuffer) { expect_one_sided_calls_on(MPI_WIN_FLAVOR_SHARED); }

TEST(Mpi, ATeamAcrossNodesGetsOrdinaryWindows) {
  ranks_are_nodes = true;
  expect_one_sided_calls_on(MPI_WIN_FLAVOR_ALLOCATE);
  ranks_are_nodes = false;
}

TEST(Mpi, PrivateAllocationsDoNotMoveSymmetricOnes) {
  on_ranks([](const Rank& self) {
    const auto own = self.device.allocate<Byte>(self.rank == 1 ? 3 * mib : 0, mf::Memory::pinned);
    mf::Buffer<Byte> a = self.team.allocate<Byte>(mib);
    mf::Buffer<Byte> b = self.team.allocate<Byte>(100);
    self.team.free(a);
    self.team.free(b);
    const mf::Buffer<Byte> c = self.team.allocate<Byte>(64 * kib);
    const Bytes bytes = Rank::bytes_of(self.rank, c.size());
    const mf::mpi::Window there = mf::mpi::window(self.team, c, self.next());
    MPI_Win_fence(0, there.handle);
    MPI_Put(bytes.data(), 64 * kib, MPI_BYTE, self.next(), there.displacement, 64 * kib, MPI_BYTE, there.handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, there.handle);
    EXPECT_TRUE(same_bytes(c.span(), Rank::bytes_of(self.previous(), c.size())));
  });
}

TEST(Mpi, ATeamOnPartOfTheRanksCountsItsOwnAndLeavesTheUsersMessagesAlone) {
  int rank = 0;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  const Rank self(mf::mpi::team(half, mf::mpi::open_device(MPI_COMM_WORLD, "sim")));
  EXPECT_EQ(self.rank, rank / 2);
  EXPECT_EQ(self.device.info().name, rank % 2 == 0 ? "sim:0" : "sim:1");
  int own = 0;
  MPI_Request wildcard = MPI_REQUEST_NULL;
  MPI_Irecv(&own, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &wildcard);
  const mf::Buffer<int> in = self.team.allocate<int>(1);
  self.team.exchange(self.stream, self.holding(std::vector{self.rank}), self.next(), in, self.previous());
  EXPECT_EQ(in.span()[0], self.previous());
  MPI_Send(&rank, 1, MPI_INT, self.rank, 0, half);
  MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
  EXPECT_EQ(own, rank);
  MPI_Comm_free(&half);
  EXPECT_FAILS(invalid_argument, mf::mpi::team(half), "null");
}

TEST(Mpi, TheEdgeOfACartesianGridHasNoNeighbour) {
  on_ranks([](const Rank& self) {
    const int periodic = 0;
    int below = 0;
    int above = 0;
    MPI_Comm line = MPI_COMM_NULL;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &self.size, &periodic, 0, &line);
    MPI_Cart_shift(line, 0, 1, &below, &above);
    MPI_Comm_free(&line);
    const mf::Buffer<int> cells = self.holding(std::vector{-1, self.rank});
    self.team.exchange(self.stream, cells.last(1), above, cells.first(1), below);
    self.team.exchange(self.stream, cells, MPI_PROC_NULL, cells, MPI_PROC_NULL);
    EXPECT_EQ(download(self.stream, cells), (std::vector{self.rank - 1, self.rank}));
  });
}

TEST(Mpi, OneRanksMissingDeviceIsAnErrorOnAll) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  EXPECT_FAILS(not_found, mf::mpi::open_device(MPI_COMM_WORLD, rank == 1 ? "abacus" : "sim"), "abacus",
               rank == 1 ? "" : "rank 1: ");
}

TEST(Mpi, OneRanksMissingWindowIsAnErrorOnAll) {
  on_ranks([](const Rank& self) {
    refuses_windows = self.rank == 1;
    EXPECT_FAILS(out_of_memory, self.team.allocate<int>(1), self.rank == 1 ? "" : "rank 1: ");
    refuses_windows = false;
    EXPECT_EQ(self.team.allocate<int>(1).size(), 1U);
  });
}

TEST(Mpi, EveryWidthOfIntegerAndComplexNumberIsReduced) {
  on_ranks([](const Rank& self) {
    const auto sum_of = [&](auto own) {
      const auto values = self.holding(std::vector{own, own});
      self.team.all_reduce(self.stream, values);
      return download(self.stream, values)[1];
    };
    EXPECT_EQ(sum_of(std::int8_t{-3}), -3 * self.size);
    EXPECT_EQ(sum_of(std::uint8_t{30}), 30 * self.size);
    EXPECT_EQ(sum_of(std::int16_t{-300}), -300 * self.size);
    EXPECT_EQ(sum_of(std::uint16_t{255}), 255 * self.size);
    EXPECT_EQ(sum_of(std::uint64_t{UINT32_MAX}), std::uint64_t{UINT32_MAX} * static_cast<unsigned>(self.size));
    EXPECT_EQ(sum_of(std::complex<float>(1, 2)), std::complex<float>(1, 2) * static_cast<float>(self.size));
  });
}

TEST(Mpi, UnsignedIntegersAreComparedAsUnsigned) {
  on_ranks([](const Rank& self) {
    const auto expect_ordered = [&]<class T>(T large) {
      for (const mf::Reduction reduction : {mf::Reduction::minimum, mf::Reduction::maximum}) {
        const auto values = self.holding(std::vector<T>(100, self.rank == 1 ? large : T{5}));
        self.team.all_reduce(self.stream, values, reduction);
        EXPECT_EQ(download(self.stream, values), std::vector<T>(100, reduction == mf::Reduction::minimum ? 5 : large));
      }
    };
    expect_ordered(std::uint8_t{UINT8_MAX});
    expect_ordered(std::uint16_t{UINT16_MAX});
    expect_ordered(std::uint64_t{UINT64_MAX});
  });
}

TEST(Mpi, NarrowSumsWrapInEveryElement) {
  on_ranks([](const Rank& self) {
    const auto expect_wrapped = [&]<class T>(T large) {
      const auto values = self.holding(std::vector<T>(101, large));
      self.team.all_reduce(self.stream, values);
      EXPECT_EQ(download(self.stream, values), std::vector<T>(101, static_cast<T>(large * self.size)));
    };
    expect_wrapped(std::uint8_t{200});
    expect_wrapped(std::int8_t{100});
    expect_wrapped(std::uint16_t{60000});
    expect_wrapped(std::int16_t{30000});
  });
}

/// Rank 0 is inside MPI, and not memferry, until rank 1 has the message.
void expect_to_arrive_during_a_barrier(std::size_t size, bool is_idle) {
  on_ranks([&](const Rank& self) {
    const mf::Buffer<Byte> buffer = self.holding(Rank::bytes_of(self.rank, size));
    self.stream.sync();
    if (!is_idle) self.stream.call([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); });
    const mf::Request send = self.team.start_send(self.stream, buffer, self.rank == 0 ? 1 : mf::no_rank);
    if (self.rank == 1) self.team.receive(self.stream, buffer, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    send.wait();
    EXPECT_TRUE(same_bytes(download(self.stream, buffer), Rank::bytes_of(self.rank == 1 ? 0 : self.rank, size)));
  });
}

TEST(Mpi, ASmallSendOnAnIdleStreamNeedsNoMoreOfItsSender) {
  for (const std::size_t size : {std::size_t{8}, 64 * kib}) expect_to_arrive_during_a_barrier(size, true);
}

TEST(Mpi, NorDoesASmallFace) {
  on_ranks([](const Rank& self) {
    const mf::Buffer<int> cells = self.holding(std::vector{self.rank, 7, self.rank, 7});
    const mf::Tensor face = mf::Tensor(cells, mf::Layout::dense(mf::dtype::int32, {2, 2})).select(1, 0);
    self.stream.sync();
    const mf::Request send = self.team.start_send(self.stream, face, self.rank == 0 ? 1 : mf::no_rank);
    if (self.rank == 1) self.team.receive(self.stream, face, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    send.wait();
    EXPECT_EQ(download(self.stream, cells)[2], self.rank == 1 ? 0 : self.rank);
  });
}

TEST(Mpi, WithThreadMultipleEverySendTravelsByItself) {
  if (thread_level != MPI_THREAD_MULTIPLE) GTEST_SKIP() << "MPI takes calls from one thread";
  for (const std::size_t size : {std::size_t{8}, 5 * mib}) expect_to_arrive_during_a_barrier(size, false);
}

TEST(Mpi, ProgressAdvancesASendBetweenCallsOfMpisOwn) {
  on_ranks([](const Rank& self) {
    const mf::Buffer<Byte> buffer = self.holding(Rank::bytes_of(self.rank, 5 * mib));
    const mf::Request send = self.team.start_send(self.stream, buffer, self.rank == 0 ? 1 : mf::no_rank);
    if (self.rank == 1) self.team.receive(self.stream, buffer, 0);
    MPI_Request barrier = MPI_REQUEST_NULL;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int done = 0; done == 0; MPI_Test(&barrier, &done, MPI_STATUS_IGNORE)) self.team.progress();
    EXPECT_TRUE(same_bytes(download(self.stream, buffer), Rank::bytes_of(self.rank == 1 ? 0 : self.rank, 5 * mib)));
  });
}

TEST(Mpi, TheAdapterWorksFromC) {
  int size = 0;
  int sum = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  EXPECT_EQ(sum_of_ranks_in_c(&sum), MFY_OK) << mfy_last_error();
  EXPECT_EQ(sum, size * (size - 1) / 2);
}

class Lifetime : public testing::Environment {
  void SetUp() override {
    EXPECT_FAILS(misuse, mf::mpi::team(MPI_COMM_WORLD), "MPI_Init");
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, thread_level, &provided);
    EXPECT_EQ(provided, thread_level);
  }
  void TearDown() override {
    const Rank self(mf::mpi::team(MPI_COMM_WORLD));
    mf::Buffer<int> symmetric = self.team.allocate<int>(1);
    mf::Scratch scratch(self.team);
    scratch.reserve(8);
    MPI_Finalize();
    EXPECT_FAILS(misuse, self.team.allocate<int>(1), "MPI", "finalised");
    EXPECT_FAILS(misuse, self.team.free(symmetric), "finalised");
    EXPECT_FAILS(misuse, self.stream.fill(symmetric, 1), "symmetric memory of MPI");
    EXPECT_FAILS(misuse, scratch.device<int>(), "finalised");
    EXPECT_FAILS(misuse, self.team.send(self.stream, self.device.allocate<int>(1), 0), "finalised");
    EXPECT_FAILS(misuse, self.team.close(), "finalised");
    EXPECT_FAILS(misuse, mf::mpi::team(MPI_COMM_WORLD), "finalised");
  }
};

}  // namespace

int main(int count, char** arguments) {
  testing::InitGoogleTest(&count, arguments);
  const std::string_view setting = count > 1 ? arguments[1] : "";
  if (setting == "multiple") thread_level = MPI_THREAD_MULTIPLE;
  expects_two_nodes = setting == "nodes";
  testing::AddGlobalTestEnvironment(new Lifetime);
  return RUN_ALL_TESTS();
}
