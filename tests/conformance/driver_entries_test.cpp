// How often a transfer enters the driver, which only a double can tell.
#include "support/driver_double.hpp"
#include "support/fixtures.hpp"

namespace {

class DriverEntries : public EveryDevice {
 protected:
  void SetUp() override {
    if (info.model.find("driver double") == std::string::npos) GTEST_SKIP() << "this driver counts no calls";
  }

  /// All calls and the copies among them, once the ring and the events have been made.
  std::pair<std::uint64_t, std::uint64_t> entries_of(const std::function<void()>& work) const {
    const auto copies = [] {
      return DRIVER_DOUBLE(calls)("cuMemcpyHtoDAsync") + DRIVER_DOUBLE(calls)("cuMemcpyDtoHAsync");
    };
    for (int i = 0; i < 3; ++i) {
      work();
      stream.sync();
    }
    const std::pair before{DRIVER_DOUBLE(calls)(nullptr), copies()};
    work();
    return {DRIVER_DOUBLE(calls)(nullptr) - before.first, copies() - before.second};
  }
};

}  // namespace

TEST_F(DriverEntries, AWholeSmallUploadTakesFiveAtMost) {
  const Bytes data = random_bytes(page);
  const auto buffer = device.allocate<Byte>(page);
  const auto [all, copies] = entries_of([&] { stream.copy(data, buffer); });
  std::cout << all << " entries\n";
  EXPECT_EQ(copies, 1U);
  EXPECT_LE(all, 5U);
}

TEST_F(DriverEntries, ASpanTakesSixAtMost) {
  Bytes data = random_bytes(32 * mib);
  const auto buffer = device.allocate<Byte>(data.size());
  for (const bool up : {true, false}) {
    const auto [all, spans] = entries_of([&] { up ? stream.copy(data, buffer) : stream.copy(buffer, data); });
    std::cout << all << " entries for " << spans << " spans " << (up ? "up" : "down") << '\n';
    EXPECT_GE(spans, 16U);
    EXPECT_LE(all, 6 * spans);
  }
}

TEST_F(DriverEntries, OurOwnKernelsGatherPiecesAndTranspose) {
  constexpr std::size_t side = 64;
  const Bytes data = random_bytes(side * side);
  const auto from = device.allocate<Byte>(data.size());
  const auto to = device.allocate<Byte>(data.size());
  stream.copy(data, from);
  std::vector<mf::Piece> pieces;
  Bytes transposed(data.size());
  for (std::size_t at = 0; at < data.size(); ++at) {
    pieces.push_back({at, at % side * side + at / side, 1});
    transposed[at % side * side + at / side] = data[at];
  }
  const auto square = mf::Layout::dense(mf::dtype_of<Byte>, {side, side});
  for (const bool by_table : {true, false}) {
    stream.fill(to, 0);
    const std::uint64_t before = DRIVER_DOUBLE(calls)("cuLaunchKernel");
    by_table ? stream.copy_pieces(from, to, pieces)
             : stream.copy(mf::Tensor(from, square).transpose(), mf::Tensor(to, square));
    EXPECT_EQ(DRIVER_DOUBLE(calls)("cuLaunchKernel"), before + 1);
    EXPECT_TRUE(same_bytes(download(stream, to), transposed));
  }
}
