#include <thread>

#include "support/fixtures.hpp"

namespace {

constexpr Byte margin = 0xEE;
constexpr std::array routes{mf::Route::none, mf::Route::direct, mf::Route::driver, mf::Route::staged};

class Copies : public EveryDevice {
 protected:
  bool cpu_reaches(mf::Memory memory) const {
    // CUDA's shared memory migrates when the CPU touches it, and OpenCL's needs a map unless it is coherent.
    const bool coherent = info.direct_access || info.backend == mf::Backend::sim;
    return is_host(memory) || (memory == mf::Memory::shared ? coherent : info.direct_access);
  }
  static bool is_host(mf::Memory memory) { return memory == mf::Memory::pinned || memory == mf::Memory::borrowed; }

  /// Runs `copy` on a forced route, and returns whether that could carry it. It must, wherever the manual says so.
  template <class Copy>
  bool forced(mf::Route route, mf::Memory from, mf::Memory to, Copy&& copy) const {
    const bool must_run = route == mf::Route::none ||
                          (route == mf::Route::direct && cpu_reaches(from) && cpu_reaches(to)) ||
                          (route == mf::Route::driver && !(is_host(from) && is_host(to))) ||
                          (route == mf::Route::staged && is_host(from) != is_host(to));
    try {
      const mf::Transfer moved = copy(mf::CopyOptions{route});
      EXPECT_TRUE(route == mf::Route::none ? moved.route != route : moved.route == route) << moved.route;
      EXPECT_FALSE(moved.reason.empty());
      return true;
    } catch (const mf::Error& error) {
      EXPECT_TRUE(!must_run && error.code() == mf::ErrorCode::unsupported) << error.what();
      return false;
    }
  }
};

Bytes with_margins(std::span<const Byte> data, std::size_t before, std::size_t after) {
  Bytes all(before + data.size() + after, margin);
  std::ranges::copy(data, all.data() + before);
  return all;
}

}  // namespace

TEST_F(Copies, HostRangesRoundTripOnEveryRouteAtOddSizesAndOffsets) {
  device.set_limits({.staging_bytes = 2 * mib});  // so that the largest size goes round the ring
  for (const std::size_t size : {1UL, 7UL, page + 1, 300 * kib + 3, 3 * mib + 13}) {
    const Bytes source = random_bytes(size + 1, size);
    const auto data = std::span(source).subspan(1);
    const Bytes expected = with_margins(data, 3, 5);
    for (const mf::Memory memory : memories()) {
      const auto whole = device.allocate<Byte>(expected.size(), memory);
      const auto part = whole.slice(3, size);
      for (const mf::Route route : routes) {
        SCOPED_TRACE(testing::Message() << size << " bytes, memory " << static_cast<int>(memory) << ", " << route);
        stream.fill(whole.first(3 + std::min(size, page)), margin);
        stream.fill(whole.last(5 + std::min(size, page)), margin);
        if (!forced(route, mf::Memory::borrowed, memory, [&](auto how) { return stream.copy(data, part, how); }))
          continue;
        ASSERT_TRUE(same_bytes(download(stream, whole), expected));
        Bytes back(expected.size(), margin);
        forced(route, memory, mf::Memory::borrowed,
               [&](auto how) { return stream.copy(part, std::span(back).subspan(3, size), how); });
        ASSERT_TRUE(same_bytes(back, expected));
        stream.copy(Bytes(size), part);
      }
    }
  }
}

TEST_F(Copies, BuffersOfEveryKindCopyToEachOtherOnEveryRoute) {
  auto kinds = memories();
  kinds.push_back(mf::Memory::borrowed);
  for (const std::size_t size : {33UL, 600 * kib + 1}) {
    std::array<Bytes, 2> lent{Bytes(size + 8), Bytes(size + 8)};
    const auto make = [&](mf::Memory memory, Bytes& plain) {
      return memory == mf::Memory::borrowed ? device.borrow(plain) : device.allocate<Byte>(plain.size(), memory);
    };
    const Bytes data = random_bytes(size, size);
    const Bytes blank(size + 8, margin);
    const Bytes expected = with_margins(data, 5, 3);
    for (const mf::Memory from : kinds) {
      const auto source = make(from, lent[0]).slice(1, size);
      stream.copy(data, source);
      for (const mf::Memory to : kinds) {
        const auto target = make(to, lent[1]);
        for (const mf::Route route : routes) {
          SCOPED_TRACE(testing::Message() << static_cast<int>(from) << " to " << static_cast<int>(to) << ", " << route);
          stream.copy(blank, target);
          const bool ran =
              forced(route, from, to, [&](auto how) { return stream.copy(source, target.slice(5, size), how); });
          ASSERT_TRUE(same_bytes(download(stream, target), ran ? expected : blank));
        }
      }
    }
  }
}

TEST_F(Copies, EachCopyIsReportedAndCounted) {
  const Bytes data = random_bytes(2 * mib);
  const auto buffer = device.allocate<Byte>(data.size());
  const mf::Transfer moved = stream.copy(data, buffer);
  const bool is_discrete =
      !info.direct_access && info.kind != mf::DeviceKind::cpu && info.kind != mf::DeviceKind::integrated_gpu;
  if (info.direct_access || is_discrete) {
    EXPECT_EQ(moved.route, is_discrete ? mf::Route::staged : mf::Route::direct);
  }
  EXPECT_EQ(moved.bytes, data.size());
  EXPECT_EQ(device.stats().route(moved.route).copies, 1U);
  EXPECT_EQ(device.stats().route(moved.route).bytes, data.size());
}

TEST_F(Copies, ZeroLengthSucceedsEverywhere) {
  const auto buffer = device.allocate<int>(4);
  std::vector<int> none;
  for (const mf::Buffer<int>& empty :
       {mf::Buffer<int>(), buffer.last(0), device.allocate<int>(0), device.borrow(none)}) {
    EXPECT_EQ(stream.copy(none, empty).route, mf::Route::none);
    EXPECT_EQ(stream.copy(empty, none).bytes, 0U);
    EXPECT_EQ(stream.copy(empty, empty).route, mf::Route::none);
    stream.fill(empty, 1);
    EXPECT_TRUE(stream.map(empty).empty());
  }
}

TEST_F(Copies, BadInputIsRefusedBeforeAnyByteIsWritten) {
  for (const mf::Memory memory : memories()) {
    const Bytes data = random_bytes(100);
    const auto buffer = device.allocate<Byte>(100, memory);
    stream.copy(data, buffer);
    Bytes other(99, margin);
    EXPECT_FAILS(size_mismatch, stream.copy(other, buffer), "99 bytes", "100 bytes");
    EXPECT_FAILS(size_mismatch, stream.copy(buffer, other), "99 bytes", "100 bytes");
    EXPECT_FAILS(size_mismatch, stream.copy(buffer.first(10), buffer.last(11)));
    EXPECT_FAILS(size_mismatch, stream.copy(Bytes(), buffer));
    EXPECT_FAILS(overlap, stream.copy(buffer, buffer), "100 bytes");
    EXPECT_FAILS(overlap, stream.copy(buffer.first(51), buffer.last(51)));
    EXPECT_FAILS(invalid_argument, stream.copy(std::span<Byte>(static_cast<Byte*>(nullptr), 100), buffer), "null");
    EXPECT_FAILS(unsupported, stream.copy(other, buffer.first(99), {mf::Route::packed}), "contiguous");
    EXPECT_TRUE(all_bytes_are(other, margin));
    EXPECT_TRUE(same_bytes(download(stream, buffer), data));
    stream.copy(buffer.first(50), buffer.last(50));
    EXPECT_TRUE(same_bytes(download(stream, buffer.last(50)), std::span(data).first(50)));
  }
}

TEST_F(Copies, OverlapIsSeenThroughDifferentHandles) {
  const auto pinned = device.allocate<Byte>(100, mf::Memory::pinned);
  const auto front = pinned.span().first(60);
  EXPECT_FAILS(overlap, stream.copy(front, pinned.last(60)));
  EXPECT_FAILS(overlap, stream.copy(pinned.last(60), front));
  EXPECT_FAILS(overlap, stream.copy(device.borrow(front), pinned.last(60)));
  EXPECT_FAILS(overlap, stream.copy(pinned.last(60), mf::Device::open("sim:1").borrow(front)));
}

TEST_F(Copies, AnUploadSeesWhatEarlierWorkWritesToItsSource) {
  const auto pinned = device.allocate<int>(1000, mf::Memory::pinned);
  const auto buffer = device.allocate<int>(1000);
  const auto other = device.allocate<int>(1000);
  std::ranges::fill(pinned.span(), 0);
  stream.fill(buffer, 7);
  stream.copy(buffer, pinned);
  stream.copy(pinned.span(), other);
  EXPECT_EQ(download(stream, other), std::vector(1000, 7));
}

TEST_F(Copies, PlainMemoryStillCopiesWithNoStaging) {
  device.set_limits({.staging_bytes = 0});
  const Bytes data = random_bytes(2 * mib + 1);
  const auto buffer = device.allocate<Byte>(data.size());
  EXPECT_NE(stream.copy(data, buffer).route, mf::Route::staged);
  EXPECT_TRUE(same_bytes(download(stream, buffer), data));
  EXPECT_FAILS(over_budget, stream.copy(data, buffer, {mf::Route::staged}), "staging_bytes is 0");
  EXPECT_EQ(device.stats().pinned.peak_reserved, 0U);
}

TEST_F(Copies, DevicesOfAnyBackEndsCopyToEachOther) {
  const Bytes data = random_bytes(mib + 17);
  for (const mf::DeviceInfo& listed : mf::devices()) {
    const auto other = mf::Device::open(listed.name);
    const auto theirs = other.stream();
    for (const mf::Memory memory : {mf::Memory::device, mf::Memory::pinned}) {
      SCOPED_TRACE(listed.name + (memory == mf::Memory::pinned ? ", pinned" : ""));
      const auto here = device.allocate<Byte>(data.size());
      const auto there = other.allocate<Byte>(2 * data.size(), memory);
      const auto far = mf::Device::open("sim:1").allocate<Byte>(data.size());
      stream.fill(there, margin);
      stream.copy(data, here);
      stream.copy(here, there.first(data.size()));
      stream.copy(there.first(data.size()), far);
      stream.fill(here, 0);
      stream.copy(far, there.last(data.size()));
      stream.copy(there.last(data.size()), here);
      EXPECT_TRUE(same_bytes(download(stream, here), data));
      stream.copy(Bytes{1, 2}, there.first(2));
      stream.map(there.slice(2, 1))[0] = 3;
      EXPECT_EQ(download(stream, there.first(3)), (Bytes{1, 2, 3}));
      EXPECT_TRUE(same_bytes(download(theirs, there.last(data.size())), data));
    }
  }
}

TEST_F(Copies, ThreadsShareAStreamAndADevice) {
  const auto work = [&](std::uint64_t seed) {
    const mf::Stream own = device.stream();
    for (std::size_t round = 0; round < 12; ++round) {
      const mf::Stream& on = round % 2 == 0 ? stream : own;
      const Bytes data = random_bytes(round % 3 == 0 ? 700 * kib : 100 + round, seed + round);
      const auto first = on.allocate<Byte>(data.size());
      const auto second = device.allocate<Byte>(data.size());
      on.copy(data, first);
      on.copy(first, second);
      EXPECT_TRUE(same_bytes(download(on, second), data));
    }
  };
  const std::array threads{std::jthread(work, 100), std::jthread(work, 200), std::jthread(work, 300)};
}

TEST_F(Copies, HugeOffsetsPassTwoAndFourGibibytes) {
  const std::size_t size = 4 * gib + page;
  const std::array marked{0UL, 2 * gib - 1, 2 * gib, 4 * gib - 1, 4 * gib, size - 1};
  const MappedPages host(size);
  madvise(host.data(), size, MADV_HUGEPAGE);
  for (std::size_t i = 0; i < marked.size(); ++i) host.data()[marked[i]] = static_cast<Byte>(i + 1);
  const auto buffer = device.allocate<Byte>(size);
  EXPECT_EQ(stream.copy(host.span(), buffer).bytes, size);
  EXPECT_EQ(download(stream, buffer.slice(2 * gib - 2, 4)), (Bytes{0, 2, 3, 0}));
  EXPECT_EQ(download(stream, buffer.slice(4 * gib - 2, 4)), (Bytes{0, 4, 5, 0}));
  for (const std::size_t at : marked) host.data()[at] = margin;
  stream.copy(buffer, host.span());
  for (std::size_t i = 0; i < marked.size(); ++i) EXPECT_EQ(std::exchange(host.data()[marked[i]], 0), i + 1);
  EXPECT_TRUE(all_bytes_are(host.span(), 0));
}

TEST_F(Copies, HugeUnalignedCopiesStayWithinTheStagingCap) {
  const std::size_t size = gib + 13;
  device.set_limits({.staging_bytes = 64 * mib});
  const MappedPages source(size + 1);
  const MappedPages back(size + 1);
  for (const MappedPages* pages : {&source, &back}) madvise(pages->data(), size, MADV_HUGEPAGE);
  const auto buffer = device.allocate<Byte>(size);
  for (const mf::Route route : {mf::Route::none, mf::Route::staged}) {
    randomise(source.span(1), static_cast<std::uint64_t>(route));
    stream.copy(source.span(1), buffer, {route});
    stream.copy(buffer, back.span(1), {route});
    EXPECT_TRUE(same_bytes(back.span(), source.span()));
  }
  EXPECT_LE(device.stats().pinned.peak_reserved, 64 * mib);
}
