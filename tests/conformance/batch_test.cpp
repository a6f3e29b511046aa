#include <random>

#include "support/fixtures.hpp"

namespace {

class Batches : public EveryDevice {
 protected:
  /// Copies the pieces in each direction, and compares all bytes of the destination, gaps too.
  void check_pieces(const std::vector<mf::Piece>& pieces, std::size_t from_size, std::size_t to_size, mf::Route route,
                    bool with_host_buffers = true) {
    const Bytes source = random_bytes(from_size, ++seed_);
    const Bytes before = random_bytes(to_size, ++seed_);
    Bytes expected = before;
    std::size_t bytes = 0;
    for (const mf::Piece& piece : pieces) {
      std::memcpy(expected.data() + piece.destination, source.data() + piece.source, piece.count);
      bytes += piece.count;
    }
    const auto check = [&](auto&& from, auto&& to) {
      const mf::Transfer moved = stream.copy_pieces(from, to, pieces, {route});
      EXPECT_TRUE(moved.bytes == bytes && (route == mf::Route::none || moved.route == route)) << moved.route;
      if constexpr (mf::HostRange<decltype(to)>) {
        EXPECT_TRUE(same_bytes(to, expected));
      } else {
        EXPECT_TRUE(same_bytes(download(stream, to), expected));
      }
    };
    const auto on_device = holding(source);
    Bytes host = before;
    check(source, holding(before));
    check(on_device, host);
    if (!with_host_buffers) return;
    check(on_device, holding(before));
    check(holding(source, mf::Memory::pinned), holding(before));
    check(on_device, holding(before, mf::Memory::pinned));
    check(device.borrow(source), holding(before));
    host = before;
    check(on_device, device.borrow(host));
  }

  mf::Buffer<Byte> holding(const Bytes& bytes, mf::Memory memory = mf::Memory::device) const {
    auto buffer = stream.allocate<Byte>(bytes.size(), memory);
    stream.copy(bytes, buffer);
    return buffer;
  }

  /// Shuffled on both sides, with a gap after each.
  void check_scattered(std::size_t count, std::size_t size, mf::Route route, bool with_host_buffers) {
    std::vector<std::size_t> places(count);
    std::iota(places.begin(), places.end(), 0);
    std::shuffle(places.begin(), places.end(), std::mt19937(1));
    std::vector<mf::Piece> pieces(count);
    for (std::size_t i = 0; i < count; ++i) pieces[i] = {places[count - 1 - i] * size, places[i] * (size + 16), size};
    check_pieces(pieces, count * size, count * (size + 16), route, with_host_buffers);
  }

  std::vector<mf::Route> routes() const {
    std::vector all{mf::Route::none, mf::Route::driver, mf::Route::packed};
    if (info.direct_access) all.push_back(mf::Route::direct);
    return all;
  }

 private:
  std::uint64_t seed_ = 0;
};

}  // namespace

TEST_F(Batches, RandomPiecesArriveOnEveryRouteAndGapsAreUntouched) {
  device.set_limits({.staging_bytes = 32 * kib});
  std::mt19937 random(3);
  for (const std::size_t longest : {1UL, 70UL, 9000UL}) {
    std::vector<mf::Piece> pieces;
    std::size_t end = 0;
    for (int i = 0; i < (longest > 100 ? 8 : 250); ++i) {
      const std::size_t count = random() % (longest + 1);
      end += random() % 3 == 0 ? 0 : random() % 20;
      const bool goes_on = !pieces.empty() && random() % 4 == 0;
      pieces.push_back(
          {goes_on ? (pieces.back().source + pieces.back().count) % 10'000 : random() % 10'000, end, count});
      end += count;
    }
    std::shuffle(pieces.begin() + static_cast<std::ptrdiff_t>(pieces.size() / 2), pieces.end(), random);
    for (const mf::Route route : routes()) check_pieces(pieces, 20'000, end + 3, route);
  }
}

TEST_F(Batches, TenThousandSmallPiecesAndAFewLongOnesArrive) {
  check_scattered(10'000, 64, mf::Route::none, false);
  check_scattered(3, 130 * kib, mf::Route::packed, true);
}

TEST_F(Batches, HugeListsOfPagesArrive) {
  for (const std::size_t size : {4 * kib, 16 * kib, 28 * kib, 64 * kib}) check_scattered(10'000, size, {}, false);
  EXPECT_LE(device.stats().pinned.peak_reserved, device.limits().staging_bytes);
}

TEST_F(Batches, BlocksGoByIndexInEveryLayer) {
  constexpr std::size_t block = 5;
  std::vector<int> cache(2 * 100 + 8 * block);
  std::iota(cache.begin(), cache.end(), 0);
  const std::vector<std::int64_t> from{7, 0, 3, 3};
  const std::vector<std::int64_t> to{1, 5, 4, 0};
  for (const mf::Route route : routes()) {
    const auto pages = device.allocate<int>(3 * 6 * block);
    stream.fill(pages, -1);
    stream.copy_blocks(cache, pages, {block, from, to, 3, 100, 6 * block}, {route});
    const std::vector<int> all = download(stream, pages);
    EXPECT_EQ(all[1 * block + 2], 7 * block + 2);
    EXPECT_EQ(all[2 * block], -1);
    EXPECT_EQ(all[2 * 6 * block + 5 * block + 4], 200 + 4);

    std::vector<int> gathered(2 * block);
    stream.copy_blocks(pages, gathered, {.size = block, .source = std::span(to).first(2)}, {route});
    EXPECT_EQ(gathered, (std::vector{35, 36, 37, 38, 39, 0, 1, 2, 3, 4}));

    // Within one buffer, as a cache moves a page.
    stream.copy_blocks(pages, pages, {block, std::span(to).first(2), std::span(from).subspan(1, 2)}, {route});
    EXPECT_EQ(download(stream, pages.first(2 * block)), (std::vector{35, 36, 37, 38, 39, 35, 36, 37, 38, 39}));
  }
}

TEST_F(Batches, BuffersOfOtherDevicesAreCopiedToo) {
  const std::vector<mf::Piece> pieces{{4, 0, 2}, {0, 3, 1}};
  const auto other = mf::Device::open("sim:1").allocate<Byte>(6);
  const auto own = holding(Bytes(4, 9));
  stream.copy(Bytes{1, 2, 3, 4, 5, 6}, other);
  stream.copy_pieces(other, own, pieces);
  EXPECT_EQ(download(stream, own), (Bytes{5, 6, 9, 1}));
  stream.copy_pieces(own, other, std::vector<mf::Piece>{{2, 5, 1}, {0, 0, 2}});
  EXPECT_EQ(download(stream, other), (Bytes{5, 6, 3, 4, 5, 9}));
}

TEST_F(Batches, WithoutAWorkspaceTheDriverTakesThePieces) {
  const auto buffer = holding(Bytes(4, 9));
  device.trim();
  device.set_limits({.device_bytes = device.stats().device.live});
  const mf::Transfer moved =
      stream.copy_pieces(Bytes{1, 2}, buffer, std::vector<mf::Piece>{{0, 3, 1}, {1, 0, 1}}, {mf::Route::packed});
  EXPECT_EQ(moved.route, mf::Route::driver);
  EXPECT_NE(moved.reason.find("workspace"), std::string_view::npos);
  EXPECT_EQ(download(stream, buffer), (Bytes{2, 9, 9, 1}));
}

TEST_F(Batches, OneBadPieceRefusesAllBeforeAnyWrite) {
  using List = std::vector<mf::Piece>;
  const Bytes source(100, 1);
  const auto buffer = holding(Bytes(100, 9));
  EXPECT_FAILS(out_of_range, stream.copy_pieces(source, buffer, List{{0, 0, 5}, {5, 96, 5}}), "piece 1", "destination",
               "96");
  EXPECT_FAILS(out_of_range, stream.copy_pieces(source, buffer, List{{SIZE_MAX, 0, 2}}), "piece 0", "source");
  EXPECT_FAILS(overlap, stream.copy_pieces(source, buffer, List{{0, 20, 5}, {0, 0, 0}, {9, 16, 5}}), "piece 0",
               "piece 2");
  EXPECT_FAILS(overlap, stream.copy_pieces(buffer, buffer, List{{0, 20, 5}, {24, 50, 5}}), "destination of piece 0",
               "source of piece 1");
  const std::vector<std::int64_t> indices{1, -1};
  const std::vector<std::int64_t> twice{2, 2};
  EXPECT_FAILS(out_of_range, stream.copy_blocks(source, buffer, {.size = 10, .source = indices}), "block 1", "-1");
  EXPECT_FAILS(overlap, stream.copy_blocks(source, buffer, {.size = 10, .destination = twice}), "block 0", "block 1");
  EXPECT_FAILS(out_of_range, stream.copy_blocks(source, buffer, {10, twice, {}, 2, 20, 50}), "block 0",
               "a layer has 2");
  EXPECT_FAILS(out_of_range, stream.copy_blocks(source, buffer, {10, twice, {}, 4, 50, 20}), "4 layers", "source");
  EXPECT_FAILS(size_mismatch, stream.copy_blocks(source, buffer, {10, twice, std::span(twice).first(1)}), "2 source");
  EXPECT_EQ(stream.copy_pieces(source, buffer, List{{100, 100, 0}}).route, mf::Route::none);
  EXPECT_TRUE(all_bytes_are(download(stream, buffer), 9));
}
