// Symmetric memory and scratch, on every engine.
#include <thread>

#include "conformance/kernels.hpp"
#include "ranks.hpp"

namespace {

TEST(Teams, EachRankKnowsItsPlaceOnTheNode) {
  on_ranks([](const Rank& self) {
    const mf::TeamInfo info = self.team.info();
    EXPECT_GE(info.size, 2);
    EXPECT_EQ(info.node_rank, self.rank);
    EXPECT_EQ(info.node_size, self.size);
    EXPECT_EQ(self.device, mf::open_device_for_rank(self.rank));
  });
}

TEST(Teams, RanksInDifferentCallsAllGetAnError) {
  on_ranks([](const Rank& self) {
    EXPECT_FAILS(misuse, self.rank == 1 ? self.team.barrier() : static_cast<void>(self.team.allocate<Byte>(64)),
                 "different collective calls", "barrier", "allocate");
    self.team.barrier();
  });
}

TEST(Teams, AClosedTeamRefusesEveryCallAndClosesAgain) {
  on_ranks([](const Rank& self) {
    mf::Scratch scratch(self.team);
    scratch.reserve(64);
    static_cast<void>(self.team.allocate<Byte>(64));
    self.team.close();
    self.team.close();
    EXPECT_FAILS(misuse, self.team.allocate<Byte>(64), "closed");
    EXPECT_FAILS(misuse, self.team.barrier(), "closed");
    EXPECT_FAILS(misuse, scratch.reserve(64), "closed");
    EXPECT_EQ(scratch.capacity(), 0U);
  });
}

TEST(Teams, ClosingIsBusyEverywhereWhileOneRankHasABuffer) {
  on_ranks([](const Rank& self) {
    mf::Buffer<Byte> buffer = self.team.allocate<Byte>(64);
    if (self.rank != 0) buffer = {};
    EXPECT_FAILS(busy, self.team.close(), "1 handle");
  });
}

TEST(Symmetric, ItCopiesFillsAndMapsLikeAnyBuffer) {
  on_ranks([](const Rank& self) {
    const Bytes bytes = Rank::bytes_of(self.rank, 100'003);
    mf::Buffer<Byte> symmetric = self.team.allocate<Byte>(bytes.size());
    EXPECT_EQ(symmetric.memory(), self.team.info().symmetric_memory);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(self.team.address(symmetric)) % page, 0U);
    EXPECT_EQ(self.team.address(symmetric.drop_front(7)), self.team.address(symmetric) + 7);
    self.stream.copy(self.holding(bytes), symmetric);
    EXPECT_TRUE(same_bytes(download(self.stream, symmetric), bytes));
    self.stream.fill(symmetric, 9);
    EXPECT_EQ(self.stream.map_read(symmetric)[bytes.size() - 1], 9);
    self.team.free(symmetric);
    EXPECT_TRUE(symmetric.empty());
    self.team.free(symmetric);
  });
}

TEST(Symmetric, DifferentSizesAreAnErrorOnAllRanks) {
  on_ranks([](const Rank& self) {
    EXPECT_FAILS(size_mismatch, self.team.allocate<Byte>(self.rank == 1 ? 2 * mib : mib), "1 MiB", "2 MiB");
    EXPECT_FAILS(size_mismatch, self.team.allocate<Byte>(self.rank == 1 ? 0 : 1));
    EXPECT_TRUE(self.team.allocate<Byte>(0).empty());
  });
}

TEST(Symmetric, OneRanksBadRequestIsAnErrorOnAll) {
  on_ranks([](const Rank& self) {
    EXPECT_FAILS(out_of_range, self.team.allocate<double>(self.rank == 1 ? std::size_t{1} << 61 : 8), "64 bits",
                 self.rank == 1 ? "" : "rank 1: ");
    EXPECT_FAILS(out_of_memory, self.team.allocate<Byte>(SIZE_MAX), "for each rank");
  });
}

TEST(Symmetric, OneRanksLimitIsAnErrorOnAll) {
  on_ranks([](const Rank& self) {
    if (self.rank == 1) self.device.set_limits({.pinned_bytes = 64 * kib});
    self.team.barrier();
    EXPECT_FAILS(over_budget, self.team.allocate<Byte>(mib));
    self.team.barrier();
    self.device.set_limits({.pinned_bytes = mf::unlimited});
    self.team.barrier();
    EXPECT_EQ(self.team.allocate<Byte>(mib).size(), mib);
  });
}

TEST(Symmetric, FreeingIsBusyEverywhereWhileOneRankHasASlice) {
  on_ranks([](const Rank& self) {
    mf::Buffer<Byte> buffer = self.team.allocate<Byte>(kib);
    self.stream.fill(buffer, 5);
    mf::Buffer<Byte> slice = self.rank == 1 ? buffer.first(1) : mf::Buffer<Byte>();
    EXPECT_FAILS(busy, self.team.free(buffer), "1 handle");
    EXPECT_TRUE(all_bytes_are(download(self.stream, buffer), 5));
    slice = {};
    if (self.rank == 0) slice = self.device.import_host(buffer.span(), {.sharing = mf::Sharing::never});
    EXPECT_FAILS(busy, self.team.free(buffer), "import");
    slice = {};
    self.team.free(buffer);
  });
}

TEST(Symmetric, FreeingTheWrongThingIsAnErrorOnAll) {
  on_ranks([](const Rank& self) {
    mf::Buffer<Byte> a = self.team.allocate<Byte>(kib);
    mf::Buffer<Byte> b = self.team.allocate<Byte>(kib);
    mf::Buffer<Byte> ordinary = self.device.allocate<Byte>(kib);
    EXPECT_FAILS(misuse, self.team.free(self.rank == 0 ? a : b), "different symmetric buffers");
    EXPECT_FAILS(invalid_argument, self.team.free(self.rank == 1 ? ordinary : a), "not symmetric");
    EXPECT_FAILS(invalid_argument, self.team.address(ordinary), "not symmetric");
    a = a.first(8);
    EXPECT_FAILS(invalid_argument, self.team.free(a), "slice");
  });
}

TEST(Symmetric, WhatAllRanksHaveDroppedIsFreedAtTheNextCollectiveCall) {
  on_ranks([](const Rank& self) {
    const auto pinned = [&] {
      self.team.barrier();
      self.team.barrier();
      const std::size_t live = self.device.stats().pinned.live;
      self.team.barrier();
      return live;
    };
    const std::size_t before = pinned();
    mf::Buffer<Byte> kept = self.team.allocate<Byte>(mib);
    kept.span()[0] = 7;
    const std::size_t with_one = pinned();
    EXPECT_GT(with_one, before);
    if (self.rank != 1) kept = {};
    for (int step = 0; step < 20; ++step) {
      self.stream.fill(self.team.allocate<Byte>(mib), 1);
      mf::Scratch(self.team).reserve(mib);
    }
    self.stream.sync();
    EXPECT_EQ(pinned(), with_one);
    EXPECT_TRUE(self.rank != 1 || kept.span()[0] == 7);
    kept = {};
    EXPECT_EQ(pinned(), before);
  });
}

TEST(SymmetricScratch, AKernelTakesIt) {
  on_ranks([](const Rank& self) {
    mf::Scratch scratch(self.team);
    scratch.reserve(4 * sizeof(std::uint32_t));
    const mf::Buffer<std::uint32_t> words = scratch.device<std::uint32_t>();
    self.stream.fill(words, 5);
    self.stream.launch(kernels::add_amount(), 2, 2U, words.first(2), words.last(2), 3U);
    EXPECT_EQ(download(self.stream, words), (std::vector<std::uint32_t>{5, 5, 8, 8}));
  });
}

TEST(Symmetric, AKernelOnACopyKeepsWhatArrivesMeanwhile) {
  if (mf::Device::open().info().backend != mf::Backend::opencl) GTEST_SKIP() << "other kernels take the memory itself";
  on_ranks([](const Rank& self) {
    const mf::Buffer<std::uint32_t> words = self.team.allocate<std::uint32_t>(2);
    const std::span<std::uint32_t> memory = words.span();
    memory[0] = memory[1] = 0;
    self.stream.launch(kernels::add_amount(), 1, 1U, words, words, 3U);
    memory[1] = 7;  // as another rank's put would
    EXPECT_EQ(download(self.stream, words), (std::vector<std::uint32_t>{3, 7}));
  });
}

TEST(Symmetric, FreeingWaitsForQueuedWork) {
  on_ranks([](const Rank& self) {
    mf::Buffer<Byte> symmetric = self.team.allocate<Byte>(mib);
    const mf::Buffer<Byte> kept = self.device.allocate<Byte>(mib);
    self.stream.call([symmetric] { symmetric.span()[0] = 1; });
    self.stream.fill(symmetric, 3);
    self.stream.copy(symmetric, kept);
    self.team.free(symmetric);
    EXPECT_TRUE(all_bytes_are(download(self.stream, kept), 3));
  });
}

TEST(Symmetric, FreeingWaitsForACaptureThatAnotherThreadIsDropping) {
  const mf::Device device = mf::Device::open();
  const mf::Team team = mf::Team::alone(device);
  mf::Buffer<Byte> symmetric = team.allocate<Byte>(page);
  const mf::Stream stream = device.stream();
  std::atomic<bool> is_dropping{false};
  std::shared_ptr<void> slow(nullptr, [&is_dropping, symmetric](void*) {
    is_dropping = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  });
  stream.call([slow = std::move(slow)] {});
  const std::jthread other([&] { stream.sync(); });
  while (!is_dropping) std::this_thread::yield();
  EXPECT_NO_THROW(team.free(symmetric));
}

TEST(SymmetricScratch, ItGrowsToTheLargestRequestOfAnyRank) {
  on_ranks([](const Rank& self) {
    mf::Scratch scratch(self.team);
    scratch.reserve(self.rank == 1 ? 2 * mib : mib);
    EXPECT_EQ(scratch.capacity(), 2 * mib);
    EXPECT_EQ(scratch.host<Byte>().memory(), mf::Memory::pinned);
    EXPECT_EQ(scratch.host<Byte>().size(), 2 * mib);
    const Byte* const place = self.team.address(scratch.device<Byte>());
    scratch.reserve(self.rank == 0 ? 0 : mib);
    EXPECT_EQ(self.team.address(scratch.device<Byte>()), place);
    scratch.reserve(self.rank == 0 ? 3 * mib : 0);
    EXPECT_EQ(scratch.capacity(), 3 * mib);
  });
}

TEST(SymmetricScratch, GrowthAndReleaseAreBusyEverywhereWhileOneRankHasAHandle) {
  on_ranks([](const Rank& self) {
    mf::Scratch scratch(self.team);
    scratch.reserve(kib);
    self.stream.fill(scratch.device<Byte>(), 4);
    for (const bool host_side : {false, true}) {
      mf::Buffer<Byte> old;
      if (self.rank == 1) old = host_side ? scratch.host<Byte>() : scratch.device<Byte>();
      EXPECT_FAILS(busy, scratch.reserve(mib), "symmetric scratch");
      EXPECT_FAILS(busy, self.team.release_scratch());
      scratch.reserve(kib);
    }
    EXPECT_EQ(scratch.capacity(), kib);
    EXPECT_TRUE(all_bytes_are(download(self.stream, scratch.device<Byte>()), 4));
  });
}

TEST(SymmetricScratch, GrowthAndReleaseWaitForQueuedWork) {
  on_ranks([](const Rank& self) {
    mf::Scratch scratch(self.team);
    const mf::Buffer<Byte> kept = self.device.allocate<Byte>(kib);
    scratch.reserve(kib);
    for (const Byte value : {Byte{1}, Byte{2}}) {
      self.stream.fill(scratch.device<Byte>(), value);
      self.stream.copy(scratch.device<Byte>().first(kib), kept);
      value == 1 ? scratch.reserve(mib) : self.team.release_scratch();
      EXPECT_TRUE(all_bytes_are(download(self.stream, kept), value));
    }
  });
}

TEST(SymmetricScratch, OnlyTheTeamReleasesIt) {
  on_ranks([](const Rank& self) {
    mf::Scratch first(self.team);
    mf::Scratch second(self.team);
    first.reserve(kib);
    second.reserve(kib);
    EXPECT_FAILS(misuse, (self.rank == 0 ? first : second).reserve(mib), "different symmetric scratches");
    self.device.release_scratch();
    EXPECT_EQ(first.capacity(), kib);
    mf::Buffer<Byte> side = first.device<Byte>();
    EXPECT_FAILS(invalid_argument, self.team.free(side), "release_scratch");
    side = {};
    if (self.rank == 0) second.release();  // on one rank only, so it had better not be collective
    self.team.release_scratch();
    EXPECT_EQ(first.capacity(), 0U);
    first.reserve(2 * kib);
    EXPECT_EQ(first.capacity(), 2 * kib);
  });
}

TEST(SymmetricScratch, InCItStaysBoundToItsTeam) {
  on_ranks([](const Rank& self) {
    mfy_scratch scratch = MFY_SCRATCH_SYMMETRIC_INIT;
    mfy_scratch paired = MFY_SCRATCH_PAIRED_INIT;
    std::uint64_t capacity = 0;
    EXPECT_EQ(mfy_team_reserve_scratch(self.team.c_handle(), self.rank == 0 ? &paired : &scratch, 8),
              MFY_ERROR_INVALID_ARGUMENT);
    EXPECT_EQ(mfy_team_reserve_scratch(self.team.c_handle(), &scratch, 8), MFY_OK);
    EXPECT_EQ(mfy_scratch_reserve(&scratch, nullptr, self.rank == 0 ? 64 : 16), MFY_OK);
    EXPECT_EQ(mfy_scratch_capacity(&scratch, &capacity), MFY_OK);
    EXPECT_EQ(capacity, 64U);
    self.team.close();
    EXPECT_EQ(mfy_scratch_reserve(&scratch, self.device.c_handle(), 128), MFY_ERROR_MISUSE);
  });
}

}  // namespace
