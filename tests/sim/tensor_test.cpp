// What strided copies, batches and bindings wait for.
#include "support/fixtures.hpp"

using HeldTensors = OnSim;

TEST_F(HeldTensors, StridedCopiesBetweenBuffersReturnAtOnce) {
  const auto pinned = device.allocate<std::int64_t>(3 * 8193, mf::Memory::pinned);
  std::iota(pinned.span().begin(), pinned.span().end(), 0);
  const mf::Tensor whole(pinned, mf::Layout::dense(mf::dtype::int64, {3, 8193}));
  std::vector<std::int64_t> plain(pinned.span().begin(), pinned.span().end());
  const mf::Tensor borrowed(device.borrow(plain), whole.layout());

  const std::array<std::pair<mf::Tensor, mf::Route>, 4> cases{{{whole.slice(1, 0, 4096), mf::Route::driver},
                                                               {whole.transpose(), mf::Route::packed},
                                                               {whole.slice(1, 0, 4096, 2), mf::Route::packed},
                                                               {borrowed.slice(1, 0, 4096, 2), mf::Route::driver}}};
  for (const auto& [view, route] : cases) {
    const mf::Tensor target = device.allocate(mf::Layout::dense(mf::dtype::int64, view.shape()));
    const std::size_t run = counts().commands_run;
    {
      const mf::sim::Hold hold(stream);
      EXPECT_EQ(stream.copy(view, target).route, route);
      EXPECT_EQ(stream.copy(target, view).route, route);
      EXPECT_EQ(counts().commands_run, run);
    }
    EXPECT_EQ(stream.map_read<std::int64_t>(target)(2, 1), (2 * view.layout().stride(0) + view.layout().stride(1)) / 8);
  }
  EXPECT_TRUE(std::ranges::equal(pinned.span(), plain));
}

TEST_F(HeldTensors, AHostTensorAndAListMayChangeOnceTheCallReturns) {
  Bytes source(2000, 1);
  const auto buffer = device.allocate<Byte>(3000);
  const auto pinned = device.allocate<Byte>(1, mf::Memory::pinned);
  pinned.span()[0] = 1;
  std::vector<mf::Piece> pieces(1000);
  mf::sim::Hold hold(stream);
  stream.copy(mf::HostTensor(source, mf::Layout::strided(mf::dtype::uint8, {1000}, {2})),
              mf::Tensor(buffer, mf::Layout::strided(mf::dtype::uint8, {1000}, {3})));
  for (std::size_t i = 0; i < pieces.size(); ++i) pieces[i] = {0, 3 * i + 1, 1};
  EXPECT_EQ(stream.copy_pieces(source, buffer, pieces).route, mf::Route::packed);
  for (mf::Piece& piece : pieces) ++piece.destination;
  EXPECT_EQ(stream.copy_pieces(pinned, buffer, pieces).route, mf::Route::packed);
  std::ranges::fill(source, 2);
  std::ranges::fill(pieces, mf::Piece{});
  hold.release();
  EXPECT_TRUE(all_bytes_are(download(stream, buffer), 1));
}

TEST_F(HeldTensors, QueuedWorkKeepsTheFrameThatItWasGiven) {
  const mf::Tensor tensor(mf::Layout::dense(mf::dtype::uint8, {page}));
  const auto results = device.allocate<Byte>(2 * page);
  std::weak_ptr<Bytes> first;
  mf::sim::Hold hold(stream);
  for (const Byte value : {Byte{0}, Byte{1}}) {
    const auto frame = std::make_shared<Bytes>(page, value);
    stream.bind(tensor, *frame, {.sharing = mf::Sharing::never, .owner = frame});
    stream.copy(tensor.buffer<Byte>(), results.slice(value * page, page));
    if (value == 0) first = frame;
  }
  EXPECT_FALSE(first.expired());
  hold.release();
  stream.sync();
  EXPECT_TRUE(first.expired());
  EXPECT_EQ(download(stream, results.slice(page - 1, 2)), (Bytes{0, 1}));
}

TEST_F(HeldTensors, NeighbouringPiecesAndAxesBecomeOneCommand) {
  const auto from = device.allocate<float>(24);
  const auto to = device.allocate<float>(24);
  stream.fill(from, 1);
  const auto reversed = mf::Layout::dense(mf::dtype::float32, {2, 3, 4}).permute({2, 0, 1}).reverse(1);
  const std::size_t before = counts().commands_queued;
  EXPECT_EQ(stream.copy(mf::Tensor(from, reversed), mf::Tensor(to, reversed)).reason, "both ends are device memory");
  EXPECT_EQ(stream.copy_pieces(from, to, std::vector<mf::Piece>{{0, 2, 3}, {3, 5, 4}}).reason,
            "both ends are device memory");
  EXPECT_EQ(counts().commands_queued, before + 2);
}

TEST_F(HeldTensors, PackingStaysWithinTheStagingCap) {
  device.set_limits({.staging_bytes = mib});
  const Bytes rows = random_bytes(8'000'000);
  const auto layout = mf::Layout::pitched(mf::dtype::uint8, {1'000'000, 4}, 8);
  const mf::Tensor dense = device.allocate(mf::Layout::dense(mf::dtype::uint8, layout.shape()));
  EXPECT_EQ(stream.copy(mf::HostTensor(rows, layout), dense).route, mf::Route::packed);
  EXPECT_EQ(download(stream, dense.buffer<Byte>().last(4)), Bytes(rows.end() - 8, rows.end() - 4));
  EXPECT_LE(device.stats().pinned.peak_reserved, mib);
}

TEST_F(HeldTensors, LargePiecesOfAHostRangeGoToTheDriverWhileItIsPinned) {
  const Bytes data = random_bytes(2 * mib);
  const std::vector<mf::Piece> swap{{0, mib, mib}, {mib, 0, mib}};
  const auto buffer = device.allocate<Byte>(data.size());
  Bytes back(data.size());
  EXPECT_EQ(stream.copy_pieces(data, buffer, swap).route, mf::Route::packed);
  stream.fill(buffer, 0);
  const auto pins = std::pair(device.pin(data), device.pin(back));
  EXPECT_EQ(stream.copy_pieces(data, buffer, swap).route, mf::Route::driver);
  EXPECT_EQ(stream.copy_pieces(buffer, back, swap).route, mf::Route::driver);
  EXPECT_TRUE(same_bytes(back, data));
}
