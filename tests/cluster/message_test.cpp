// Buffers between ranks, on every engine that has messages.
#include <numeric>
#include <thread>

#include "ranks.hpp"

namespace {

/// Either side of the largest inline message, of one piece and of one ring of pieces.
constexpr std::array<std::size_t, 7> sizes{0, 1, 64 * kib, 64 * kib + 1, mib, mib + 1, 5 * mib + 13};

mf::Route route_for_device_memory(const Rank& self) {
  return self.device.info().direct_access ? mf::Route::direct : mf::Route::staged;
}

TEST(Messages, EverySizeGoesAroundARing) {
  on_ranks([](const Rank& self) {
    for (const std::size_t size : sizes) {
      const mf::Buffer<Byte> whole = self.holding(Bytes(size + 2, 7));
      const mf::Transfer moved = self.team.exchange(self.stream, self.holding(Rank::bytes_of(self.rank, size)),
                                                    self.next(), whole.slice(1, size), self.previous());
      const Bytes got = download(self.stream, whole);
      EXPECT_TRUE(same_bytes(std::span(got).subspan(1, size), Rank::bytes_of(self.previous(), size))) << size;
      EXPECT_TRUE(got.front() == 7 && got.back() == 7);
      EXPECT_EQ(moved.route, size == 0 ? mf::Route::none : route_for_device_memory(self));
      EXPECT_EQ(moved.bytes, size);
    }
  });
}

TEST(Messages, ADirectEndMeetsAStagedOne) {
  on_ranks([](const Rank& self) {
    const mf::MessageOptions options{.route = self.rank % 2 == 0 ? mf::Route::staged : mf::Route::direct};
    for (const std::size_t size : {kib, 5 * mib + 13}) {
      const mf::Buffer<Byte> in = self.device.allocate<Byte>(size, mf::Memory::pinned);
      const mf::Buffer<Byte> out = self.holding(Rank::bytes_of(self.rank, size), mf::Memory::pinned);
      EXPECT_EQ(self.team.exchange(self.stream, out, self.next(), in, self.previous(), options).route, options.route);
      EXPECT_TRUE(same_bytes(in.span(), Rank::bytes_of(self.previous(), size)));
    }
  });
}

TEST(Messages, TheyComeAfterTheWorkQueuedAtBothEnds) {
  on_ranks([](const Rank& self) {
    for (const mf::Memory memory : {mf::Memory::device, mf::Memory::pinned}) {
      for (const std::size_t size : {kib, 2 * mib}) {
        const mf::Buffer<Byte> buffer = self.device.allocate<Byte>(size, memory);
        self.stream.fill(buffer, static_cast<Byte>(self.rank + 1));
        if (self.rank == 0) self.team.send(self.stream, buffer, 1);
        if (self.rank == 1) self.team.receive(self.stream, buffer, 0);
        EXPECT_TRUE(
            all_bytes_are(download(self.stream, buffer), static_cast<Byte>(self.rank == 1 ? 1 : self.rank + 1)));
      }
    }
  });
}

TEST(Messages, AnImportSendsAndReceivesItsDeviceSide) {
  on_ranks([](const Rank& self) {
    const MappedPages home(2 * page);
    const mf::Buffer<Byte> import = self.device.import_host(home.span(), {.sharing = mf::Sharing::prefer});
    self.stream.fill(import, static_cast<Byte>(self.rank));
    self.team.exchange(self.stream, import.first(page), self.next(), import.last(page), self.previous());
    self.stream.fetch(import);
    self.stream.sync();
    EXPECT_TRUE(all_bytes_are(home.span(page), static_cast<Byte>(self.previous())));
  });
}

TEST(Messages, ManyWithOneTagKeepTheirOrderAndTagsKeepApart) {
  on_ranks([](const Rank& self) {
    constexpr std::array<std::size_t, 4> lengths{2 * mib + 5, 100, 2 * mib + 5, 100};
    std::vector<mf::Buffer<Byte>> in;
    std::vector<mf::Request> requests;
    for (int i = 0; i < 8; ++i) {
      const mf::Buffer<Byte> out = self.holding(Rank::bytes_of(self.rank, lengths.at(static_cast<unsigned>(i % 4)), i));
      requests.push_back(self.team.start_send(self.stream, out, self.next(), {.tag = i < 4 ? 0 : 32767}));
    }
    for (int i = 0; i < 8; ++i) {
      in.push_back(self.device.allocate<Byte>(lengths.at(static_cast<unsigned>(i % 4))));
      requests.push_back(self.team.start_receive(self.stream, in.back(), self.previous(), {.tag = i < 4 ? 32767 : 0}));
    }
    while (!requests.back().ready()) continue;
    for (const mf::Request& request : requests) request.wait();
    for (int i = 0; const mf::Buffer<Byte>& got : in) {
      EXPECT_TRUE(same_bytes(download(self.stream, got), Rank::bytes_of(self.previous(), got.size(), (i++ + 4) % 8)));
    }
  });
}

TEST(Messages, TheWrongLengthIsAnErrorAtBothEndsAndWritesNothing) {
  on_ranks([](const Rank& self) {
    using Pair = std::pair<std::size_t, std::size_t>;
    for (const auto& [sent, awaited] : {Pair{8, 16}, Pair{16, 8}, Pair{2 * mib, 8}, Pair{8, 2 * mib}, Pair{0, 8}}) {
      const mf::Buffer<Byte> buffer =
          self.holding(Bytes(self.rank == 0 ? sent : awaited, static_cast<Byte>(self.rank)));
      const std::string sends = "rank 0 sends " + std::to_string(sent);
      const std::string receives = "rank 1 receives " + std::to_string(awaited);
      if (self.rank > 1) continue;
      EXPECT_FAILS(size_mismatch,
                   self.rank == 0 ? self.team.send(self.stream, buffer, 1) : self.team.receive(self.stream, buffer, 0),
                   sends, receives);
      EXPECT_TRUE(all_bytes_are(download(self.stream, buffer), static_cast<Byte>(self.rank)));
    }
    const mf::Buffer<int> in = self.device.allocate<int>(1);
    self.team.exchange(self.stream, self.holding(std::vector{self.rank}), self.next(), in, self.previous());
    EXPECT_EQ(download(self.stream, in)[0], self.previous());
  });
}

TEST(Messages, BadArgumentsMoveNothing) {
  on_ranks([](const Rank& self) {
    const mf::Buffer<Byte> a = self.holding(Bytes(64, 1));
    const mf::Buffer<Byte> b = self.holding(Bytes(64, 2));
    const mf::Team& team = self.team;
    EXPECT_FAILS(out_of_range, team.send(self.stream, a, self.size), "no rank");
    EXPECT_FAILS(out_of_range, team.exchange(self.stream, a, self.next(), b, -7), "no rank -7");
    EXPECT_FAILS(out_of_range, team.send(self.stream, a, 0, {.tag = 32768}), "tag");
    EXPECT_FAILS(overlap, team.exchange(self.stream, a.first(40), self.next(), a.last(40), self.previous()));
    EXPECT_FAILS(unsupported, team.send(self.stream, a, 0, {.route = mf::Route::packed}));
    if (!self.device.info().direct_access) {
      EXPECT_FAILS(unsupported, team.send(self.stream, a, 0, {.route = mf::Route::direct}), "cannot address");
    }
    {
      const auto view = self.stream.map_read(b);
      EXPECT_FAILS(busy, team.exchange(self.stream, a, self.next(), b, self.previous()));
    }
    EXPECT_EQ(team.exchange(self.stream, a, mf::no_rank, b, mf::no_rank).route, mf::Route::none);
    EXPECT_TRUE(all_bytes_are(download(self.stream, b), 2));
    team.exchange(self.stream, a, self.rank, b, self.rank);
    EXPECT_TRUE(all_bytes_are(download(self.stream, b), 1));
  });
}

TEST(Messages, OneThatIsRefusedForItsBufferFailsAtTheOtherEndToo) {
  on_ranks([](const Rank& self) {
    for (const std::size_t size : {kib, 2 * mib}) {
      const mf::Buffer<Byte> buffer = self.holding(Bytes(size, static_cast<Byte>(self.rank)));
      for (const int refusing : {0, 1}) {
        const auto view = self.stream.map(self.rank == refusing ? buffer : mf::Buffer<Byte>());
        const char* const who = self.rank == refusing ? ""
                                : refusing == 0       ? "rank 0 could not send"
                                                      : "rank 1 could not receive";
        if (self.rank > 1) continue;
        EXPECT_FAILS(
            busy, self.rank == 0 ? self.team.send(self.stream, buffer, 1) : self.team.receive(self.stream, buffer, 0),
            "mapped", who);
      }
      EXPECT_TRUE(all_bytes_are(download(self.stream, buffer), static_cast<Byte>(self.rank)));
    }
  });
}

TEST(Messages, SoDoesOneWithNoStreamAndOneToTheRankItself) {
  on_ranks([](const Rank& self) {
    const mf::Buffer<Byte> buffer = self.holding(Bytes(8, 1));
    for (const int distance : {1, 0}) {
      const mf::Request receive = self.team.start_receive(self.stream, buffer, distance ? self.previous() : self.rank);
      EXPECT_FAILS(invalid_argument, self.team.send(mf::Stream(), buffer, distance ? self.next() : self.rank), "null");
      EXPECT_FAILS(invalid_argument, receive.wait(), "could not send", "stream is null");
    }
  });
}

TEST(Messages, TheyGoOnWhileTheirThreadWaitsForAStream) {
  on_ranks([](const Rank& self) {
    // Pinned, since a host function may hold up the copies of other streams.
    const mf::Buffer<Byte> buffer = self.device.allocate<Byte>(5 * mib, mf::Memory::pinned);
    if (self.rank == 1) self.team.receive(self.stream, buffer, 0);
    if (self.rank != 0) return;
    const mf::Request request = self.team.start_send(self.stream, buffer, 1);
    const mf::Stream busy = self.device.stream();
    // A kernel that lasts until the message has gone. Asking for its progress does not advance it.
    // Some devices run it on the waiting thread, which then cannot do both.
    const std::thread::id waiting = std::this_thread::get_id();
    bool ran_aside = false;
    busy.call([&] {
      ran_aside = std::this_thread::get_id() != waiting;
      while (ran_aside && request.progress().done == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
    busy.sync();
    // `host` does so only once the message has gone.
    const bool may_be_left = !ran_aside && self.device.info().backend != mf::Backend::host;
    EXPECT_TRUE(may_be_left || request.progress().done != 0);
    request.wait();
  });
}

/// Each element says whose it is, and where.
std::vector<int> cells_of(int rank, std::size_t count) {
  std::vector<int> cells(count);
  std::iota(cells.begin(), cells.end(), rank << 24);
  return cells;
}

TEST(Messages, EachFaceOfAGridIsOneCall) {
  on_ranks([](const Rank& self) {
    // The last faces along its last axis are more than one piece.
    for (const std::array<std::size_t, 3> shape : {std::array<std::size_t, 3>{4, 5, 6}, {520, 510, 3}}) {
      const std::size_t count = shape[0] * shape[1] * shape[2];
      const std::array<std::size_t, 3> strides{shape[1] * shape[2], shape[2], 1};
      for (std::size_t axis = 0; axis < 3; ++axis) {
        std::vector<int> expected = cells_of(self.rank, count);
        const mf::Buffer<int> cells = self.holding(expected);
        const mf::Tensor grid(cells, mf::Layout::dense(mf::dtype::int32, {shape[0], shape[1], shape[2]}));
        self.team.exchange(self.stream, grid.select(axis, 2), self.next(), grid.select(axis, 0), self.previous());
        for (std::size_t i = 0; i < count; ++i) {
          if (i / strides[axis] % shape[axis] == 0)
            expected[i] = (self.previous() << 24) + static_cast<int>(i + 2 * strides[axis]);
        }
        EXPECT_TRUE(download(self.stream, cells) == expected) << shape[0] << ", axis " << axis;
      }
    }
  });
}

TEST(Messages, ATensorMeetsPlainMemoryAndIsReducedInPlace) {
  on_ranks([](const Rank& self) {
    const mf::Buffer<int> cells = self.holding(cells_of(self.rank, 6));
    const mf::Tensor grid(cells, mf::Layout::dense(mf::dtype::int32, {3, 2}));
    std::vector<int> got(3);
    const mf::Request receive = self.team.start_receive(self.stream, got, self.previous());
    const mf::Request send = self.team.start_send(self.stream, grid.select(1, 1), self.next());
    mf::wait_all({receive, send});
    const int base = self.previous() << 24;
    EXPECT_EQ(got, (std::vector{base + 1, base + 3, base + 5}));
    self.team.all_reduce(self.stream, grid.select(1, 0), mf::Reduction::minimum);
    const int own = self.rank << 24;
    EXPECT_EQ(download(self.stream, cells), (std::vector{0, own + 1, 2, own + 3, 4, own + 5}));
  });
}

TEST(Messages, TheCheckerReportsABufferThatIsUsedUnderOne) {
  const mf::Device device = mf::Device::open("sim");
  const mf::Team team = mf::Team::alone(device);
  const mf::Stream stream = device.stream();
  for (const std::size_t size : {kib, 2 * mib}) {
    const mf::Buffer<Byte> out = device.allocate<Byte>(size);
    const mf::Buffer<Byte> in = device.allocate<Byte>(size);
    stream.fill(out, 1);
    const mf::Request receive = team.start_receive(stream, in, 0);
    EXPECT_FAILS(misuse, download(stream, in), "receive");
    team.send(stream, out, 0);
    receive.wait();
    const mf::Request send = team.start_send(stream, out, 0);
    EXPECT_FAILS(misuse, stream.fill(out, 2), "send");
    team.receive(stream, in, 0);
    send.wait();
    stream.fill(out, 2);
    EXPECT_TRUE(all_bytes_are(download(stream, in), 1));
  }
}

TEST(Messages, TheyGoOnDuringACollectiveCall) {
  on_ranks([](const Rank& self) {
    const mf::Buffer<Byte> buffer = self.holding(Rank::bytes_of(self.rank, 5 * mib));
    if (self.rank == 0) static_cast<void>(self.team.start_send(self.stream, buffer, 1));
    if (self.rank == 1) self.team.receive(self.stream, buffer, 0);
    self.team.barrier();
    EXPECT_TRUE(same_bytes(download(self.stream, buffer), Rank::bytes_of(self.rank == 1 ? 0 : self.rank, 5 * mib)));
  });
}

TEST(Messages, ClosingIsBusyWithARequestAndFinishesADroppedOne) {
  on_ranks([](const Rank& self) {
    const mf::Buffer<Byte> buffer = self.holding(Bytes(5 * mib, static_cast<Byte>(self.rank)));
    mf::Request request;
    if (self.rank == 1) request = self.team.start_receive(self.stream, buffer, 0);
    EXPECT_FAILS(busy, self.team.close(), "1 unfinished");
    request = {};
    if (self.rank == 0) static_cast<void>(self.team.start_send(self.stream, buffer, 1));
    self.team.close();
    EXPECT_TRUE(all_bytes_are(download(self.stream, buffer), static_cast<Byte>(self.rank == 1 ? 0 : self.rank)));
  });
}

TEST(Messages, ClosingOverAMessageWithOneEndIsAnErrorOnAllRanks) {
  on_ranks([](const Rank& self) {
    const mf::Buffer<int> own = self.holding(std::vector{self.rank, self.rank});
    const auto start = [&](bool sends, std::size_t index) {
      const mf::MessageOptions options{.tag = static_cast<int>(index)};
      static_cast<void>(sends ? self.team.start_send(self.stream, own.slice(index, 1), 1, options)
                              : self.team.start_receive(self.stream, own.slice(index, 1), 0, options));
    };
    if (self.rank == 1) start(false, 0);
    EXPECT_FAILS(misuse, self.team.close(), "nobody sends", self.rank == 1 ? "has 1" : "has 0");
    if (self.rank == 0) start(true, 1);
    EXPECT_FAILS(misuse, self.team.close(), "nobody receives");  // as many sends as receives, but their tags differ
    if (self.rank < 2) start(self.rank == 0, static_cast<std::size_t>(self.rank));
    self.team.close();
    EXPECT_EQ(download(self.stream, own), std::vector(2, self.rank == 1 ? 0 : self.rank));
  });
}

TEST(Messages, DroppingARequestOnAPinWaits) {
  on_ranks([](const Rank& self) {
    Bytes bytes = Rank::bytes_of(self.rank, mib);
    if (self.rank == 0) self.team.send(self.stream, self.holding(bytes), 1);
    if (self.rank == 1) static_cast<void>(self.team.start_receive(self.stream, self.device.pin(bytes), 0));
    EXPECT_TRUE(same_bytes(bytes, Rank::bytes_of(self.rank == 1 ? 0 : self.rank, mib)));
  });
}

TEST(Messages, TheyNeedNoPinnedMemory) {
  on_ranks([](const Rank& self) {
    self.device.set_limits({.pinned_bytes = 0});
    const mf::Buffer<Byte> in = self.device.allocate<Byte>(5 * mib);
    self.team.exchange(self.stream, self.holding(Rank::bytes_of(self.rank, 5 * mib)), self.next(), in, self.previous(),
                       {.route = mf::Route::staged});
    EXPECT_TRUE(same_bytes(download(self.stream, in), Rank::bytes_of(self.previous(), 5 * mib)));
  });
}

template <class T>
void expect_reduces(const Rank& self, mf::Reduction reduction, T own, T expected) {
  const mf::Buffer<T> values = self.device.allocate<T>(3);
  self.stream.fill(values, own);
  self.team.all_reduce(self.stream, values, reduction);
  EXPECT_EQ(download(self.stream, values), std::vector<T>(3, expected));
}

TEST(AllReduce, EachReductionGivesItsResult) {
  on_ranks([](const Rank& self) {
    const int n = self.size;
    using Complex = std::complex<double>;
    expect_reduces<double>(self, mf::Reduction::sum, self.rank + 0.5, n * n / 2.0);
    expect_reduces<float>(self, mf::Reduction::product, 2, static_cast<float>(1 << n));
    expect_reduces<std::int32_t>(self, mf::Reduction::minimum, 1 - self.rank * 2, 3 - n * 2);
    expect_reduces<std::uint32_t>(self, mf::Reduction::maximum, self.rank == 1 ? 1U << 31 : 5, 1U << 31);
    expect_reduces<std::int64_t>(self, mf::Reduction::maximum, std::int64_t{self.rank} << 40, (n - 1L) << 40);
    expect_reduces<Complex>(self, mf::Reduction::sum, {1, -2}, {1.0 * n, -2.0 * n});
  });
}

TEST(AllReduce, EveryRankGetsTheSameBitsAtEverySize) {
  on_ranks([](const Rank& self) {
    for (const std::size_t count : {1U, 32U, 33U}) {  // either side of those that travel with the agreement
      const mf::Buffer<double> sums = self.holding(std::vector(count, self.rank == 1 ? 1e16 : 1 / (self.rank + 0.7)));
      const mf::Buffer<double> next = self.device.allocate<double>(count);
      self.team.all_reduce(self.stream, sums);
      self.team.exchange(self.stream, sums, self.previous(), next, self.next());
      EXPECT_EQ(download(self.stream, sums), download(self.stream, next));
      EXPECT_NEAR(download(self.stream, sums).back(), 1e16, 16);
    }
  });
}

TEST(AllReduce, SeveralOfManyPiecesRunAtOnceFromAnyMemory) {
  on_ranks([](const Rank& self) {
    std::vector<int> own(5 * mib / sizeof(int) + 3);
    std::vector<int> sums(own.size());
    std::vector<int> greatest(own.size());
    for (int i = 0; i < std::ssize(own); ++i) {
      own[static_cast<unsigned>(i)] = i * (self.rank + 1);
      sums[static_cast<unsigned>(i)] = i * (self.size * (self.size + 1) / 2);
      greatest[static_cast<unsigned>(i)] = i * self.size;
    }
    const mf::Buffer<int> a = self.holding(own, self.rank == 0 ? mf::Memory::pinned : mf::Memory::device);
    const mf::Buffer<int> b = self.holding(own, mf::Memory::pinned);
    const mf::Request first = self.team.start_all_reduce(self.stream, a);
    const mf::Request second = self.team.start_all_reduce(self.stream, b, mf::Reduction::maximum);
    EXPECT_EQ(second.wait().route, mf::Route::direct);
    first.wait();
    EXPECT_TRUE(download(self.stream, a) == sums);
    EXPECT_TRUE(download(self.stream, b) == greatest);
  });
}

TEST(AllReduce, AnyDifferenceOrBadArgumentIsAnErrorOnAllRanks) {
  on_ranks([](const Rank& self) {
    const bool odd = self.rank == 1;
    const mf::Team& team = self.team;
    const mf::Buffer<int> values = self.holding(std::vector{1, 2, 3, 4});
    EXPECT_FAILS(size_mismatch, team.all_reduce(self.stream, values.first(odd ? 2 : 4)), "8 bytes", "16 bytes");
    EXPECT_FAILS(invalid_argument,
                 team.all_reduce(self.stream, values, odd ? mf::Reduction::sum : mf::Reduction::minimum));
    EXPECT_FAILS(invalid_argument,
                 odd ? team.all_reduce(self.stream, values) : team.all_reduce(self.stream, values.as<float>()), "type");
    EXPECT_FAILS(invalid_argument, team.all_reduce(odd ? mf::Stream() : self.stream, values), "stream is null");
    const auto start_with_no_request = [&] {
      mf::detail::check(mfy_start_all_reduce(team.c_handle(), self.stream.c_handle(), values.c_handle(),
                                             {MFY_DTYPE_INT, 32, 1}, MFY_REDUCTION_SUM, nullptr, nullptr));
    };
    EXPECT_FAILS(invalid_argument,
                 odd ? start_with_no_request() : static_cast<void>(team.all_reduce(self.stream, values)), "request");
    EXPECT_FAILS(unsupported, team.all_reduce(self.stream, values.as<bool>()), "bool");
    EXPECT_FAILS(unsupported, team.all_reduce(self.stream, values.as<std::complex<float>>(), mf::Reduction::maximum));
    {
      const auto view = self.stream.map_read(odd ? values : mf::Buffer<int>());
      EXPECT_FAILS(busy, team.all_reduce(self.stream, values), "mapped");
    }
    EXPECT_EQ(download(self.stream, values), (std::vector{1, 2, 3, 4}));
  });
}

}  // namespace
