#include <numeric>

#include "support/fixtures.hpp"

using Buffers = EveryDevice;

TEST_F(Buffers, SlicesNestAtAnyOffsetAndKeepTheAllocationAlive) {
  std::vector<std::int16_t> values(1000);
  std::iota(values.begin(), values.end(), 0);
  for (const mf::Memory memory : memories()) {
    auto whole = device.allocate<std::int16_t>(values.size(), memory);
    EXPECT_EQ(whole.memory(), memory);
    stream.copy(values, whole);
    const auto inner = whole.slice(101, 500).drop_front(7).drop_back(3).last(11).first(3);
    whole = {};
    stream.fill(device.allocate<std::int16_t>(values.size(), memory), -1);
    EXPECT_EQ(inner.size_bytes(), 6U);
    EXPECT_EQ(download(stream, inner), (std::vector<std::int16_t>{587, 588, 589}));
  }
}

TEST_F(Buffers, ASliceOutOfRangeIsRefusedWithItsNumbers) {
  const auto buffer = device.allocate<double>(10);
  EXPECT_FAILS(out_of_range, buffer.slice(8, 3), "slice(8, 3)", "10 elements");
  EXPECT_FAILS(out_of_range, buffer.slice(SIZE_MAX, 2), "18446744073709551615");
  EXPECT_FAILS(out_of_range, buffer.slice(2, SIZE_MAX));
  EXPECT_FAILS(out_of_range, buffer.first(11), "first(11)");
  EXPECT_FAILS(out_of_range, buffer.last(11));
  EXPECT_FAILS(out_of_range, buffer.drop_front(11));
  EXPECT_FAILS(out_of_range, buffer.drop_back(11));
  EXPECT_TRUE(buffer.slice(10, 0).empty());
}

TEST_F(Buffers, ImpossibleSizesAllocateNothing) {
  EXPECT_FAILS(out_of_range, device.allocate<double>(std::size_t{1} << 61), "2305843009213693952 elements of 8 bytes");
  EXPECT_FAILS(out_of_memory, device.allocate<Byte>(info.max_buffer_bytes + 1), std::to_string(info.max_buffer_bytes));
  EXPECT_FAILS(out_of_memory, device.allocate<Byte>(SIZE_MAX, mf::Memory::pinned), "the host has");
  EXPECT_FAILS(invalid_argument, device.allocate<Byte>(1, mf::Memory::borrowed), "borrow");
  EXPECT_EQ(device.stats().device, mf::MemoryStats{});
  EXPECT_EQ(device.stats().pinned, mf::MemoryStats{});
}

TEST_F(Buffers, AsReinterpretsOnlyWhatFits) {
  const auto bytes = device.allocate<Byte>(16);
  stream.fill(bytes, 1);
  EXPECT_EQ(download(stream, bytes.slice(4, 4).as<std::uint32_t>()), std::vector<std::uint32_t>{0x01010101});
  EXPECT_FAILS(size_mismatch, bytes.first(7).as<std::uint32_t>(), "7 bytes");
  EXPECT_FAILS(invalid_argument, bytes.slice(2, 4).as<std::uint32_t>(), "aligned to 2");
}

TEST_F(Buffers, OnlyHostMemoryHasASpan) {
  const auto pinned = device.allocate<int>(8, mf::Memory::pinned);
  EXPECT_EQ(pinned.drop_front(3).span().data(), pinned.span().data() + 3);
  EXPECT_FAILS(invalid_argument, device.allocate<int>(8).span(), "map it");
  EXPECT_TRUE(device.allocate<int>(0, mf::Memory::pinned).span().empty());
}

TEST_F(Buffers, SharedMemoryIsRefusedWhereItIsNotOffered) {
  if (info.offers_shared) {
    EXPECT_EQ(device.allocate<int>(8, mf::Memory::shared).size(), 8U);
  } else {
    EXPECT_FAILS(unsupported, device.allocate<int>(8, mf::Memory::shared), info.name);
  }
}

namespace {

template <class From, class To>
concept CanCopy = requires(mf::Stream stream) { stream.copy(std::declval<From>(), std::declval<To>()); };
template <class Range>
concept Attaches = requires(mf::Device device) { device.borrow(std::declval<Range>()); } ||
                   requires(mf::Device device) { device.pin(std::declval<Range>()); } ||
                   requires(mf::Device device) { device.import_host(std::declval<Range>()); };
using Floats = std::vector<float>;

static_assert(CanCopy<Floats, mf::Buffer<float>> && CanCopy<mf::Buffer<const float>, Floats&>);
static_assert(CanCopy<mf::Buffer<float>, std::span<float>> && CanCopy<mf::Buffer<const float>, mf::Buffer<float>>);
static_assert(!CanCopy<mf::Buffer<float>, Floats> && !CanCopy<mf::Buffer<float>, const Floats&>);
static_assert(!CanCopy<Floats&, mf::Buffer<const float>> && !CanCopy<Floats&, mf::Buffer<int>>);
static_assert(Attaches<Floats&> && Attaches<std::span<float>> && !Attaches<Floats>);

}  // namespace
