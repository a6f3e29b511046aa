#include "support/fixtures.hpp"

namespace {

class Fills : public EveryDevice {
 protected:
  void expect_fill(mf::Memory memory, std::span<const Byte> element, std::size_t offset, std::size_t count) {
    SCOPED_TRACE(testing::Message() << count << " of " << element.size() << " bytes at " << offset);
    Bytes expected(offset + count * element.size() + 3, 0xEE);
    const auto whole = device.allocate<Byte>(expected.size(), memory);
    stream.copy(expected, whole);
    Bytes passing(element.begin(), element.end());
    const auto part = whole.slice(offset, count * element.size());
    ASSERT_EQ(mfy_fill(stream.c_handle(), part.c_handle(), passing.data(), passing.size()), MFY_OK) << mfy_last_error();
    std::ranges::fill(passing, 0);
    for (std::size_t i = 0; i < count; ++i)
      std::memcpy(&expected[offset + i * element.size()], element.data(), element.size());
    EXPECT_TRUE(same_bytes(download(stream, whole), expected));
  }
};

}  // namespace

TEST_F(Fills, AnElementOfAnySizeFillsAtAnyOffset) {
  for (const mf::Memory memory : memories()) {
    for (const std::size_t size : {1U, 2U, 3U, 4U, 8U, 12U, 16U, 32U, 128U, 256U, 1000U}) {
      const Bytes element = random_bytes(size, size);
      for (const std::size_t offset : {0UL, 1UL, size}) expect_fill(memory, element, offset, 37);
    }
  }
}

TEST_F(Fills, LargeFillsAndLargeElementsAreExact) {
  for (const mf::Memory memory : memories()) {
    expect_fill(memory, random_bytes(24), 8, 100'003);
    expect_fill(memory, random_bytes(300 * kib + 1), 1, 3);
    expect_fill(memory, Bytes(64, 5), 3, 5000);
    expect_fill(memory, Bytes{1, 2, 3, 1, 2, 3}, 0, 9);
  }
}

TEST_F(Fills, AnOddElementNeedsNoStaging) {
  device.set_limits({.staging_bytes = 0});
  expect_fill(mf::Memory::device, random_bytes(12), 4, 20'000);
}

TEST_F(Fills, TheValueConvertsToTheElementType) {
  const auto buffer = device.allocate<double>(3);
  stream.fill(buffer, 1);
  EXPECT_EQ(download(stream, buffer), std::vector(3, 1.0));
}

TEST_F(Fills, TheElementMayLieInTheBufferItself) {
  const auto buffer = device.allocate<std::array<Byte, 3>>(5, mf::Memory::pinned);
  buffer.span()[0] = {1, 2, 3};
  stream.fill(buffer, buffer.span()[0]);
  EXPECT_EQ(download(stream, buffer), std::vector(5, std::array<Byte, 3>{1, 2, 3}));
}

TEST_F(Fills, ATensorsGapsKeepTheirContents) {
  for (const mf::Memory memory : memories()) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const auto cells = device.allocate<double>(std::size_t{3} * 3 * 3, memory);
      stream.fill(cells, -1);
      stream.fill(mf::Tensor(cells, mf::Layout::dense(mf::dtype::float64, {3, 3, 3})).select(axis, 1), 2);
      std::vector<double> expected(cells.size());
      for (std::size_t i = 0; i < expected.size(); ++i)
        expected[i] = i / std::array{9U, 3U, 1U}[axis] % 3 == 1 ? 2 : -1;
      EXPECT_EQ(download(stream, cells), expected) << axis;
    }
  }
}

TEST_F(Fills, ATensorRefusesAValueThatItCannotHold) {
  const mf::Tensor bytes(device.allocate<Byte>(4), mf::Layout::dense(mf::dtype::uint8, {4}));
  EXPECT_FAILS(out_of_range, stream.fill(bytes, 256), "256");
  EXPECT_THROW(stream.fill(bytes, 0.5), mf::Error);
}
