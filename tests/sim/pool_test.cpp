#include <bit>

#include "support/fixtures.hpp"

namespace {

class Pool : public OnSim {
 protected:
  /// Queues a copy of a new block of `value`s into the result, and drops the block.
  mf::Buffer<Byte> read_and_drop(const mf::Stream& on, std::size_t bytes, Byte value) {
    auto seen = device.allocate<Byte>(bytes, mf::Memory::pinned);
    const auto block = on.allocate<Byte>(bytes);
    on.fill(block, value);
    on.copy(block, seen);
    return seen;
  }

  mf::Stream other = device.stream();
};

TEST_F(Pool, ReuseOnOneStreamTakesNoDriverCallAndNoEvent) {
  const mf::sim::Hold hold(stream);
  mf::sim::Counts warm{};
  for (int step = 0; step < 5; ++step) {
    // More blocks than the fast path looks at, both carved and whole, and too many for the slabs to hold twice.
    std::vector<mf::Buffer<Byte>> blocks;
    for (std::size_t bytes = 9 * mib; bytes > page; bytes = bytes * 2 / 3) {
      stream.fill(blocks.emplace_back(stream.allocate<Byte>(bytes)).first(4), 0);
    }
    if (step == 0) warm = counts();
  }
  EXPECT_EQ(counts().allocations, warm.allocations);
  EXPECT_EQ(counts().events, warm.events);
  EXPECT_EQ(counts().waits, warm.waits);
}

TEST_F(Pool, APendingBlockIsCutUpForSmallerRequestsOnItsStream) {
  std::vector<mf::Buffer<Byte>> blocks(4);
  for (auto& block : blocks) stream.fill((block = stream.allocate<Byte>(4 * mib)).first(4), 0);
  blocks.assign(16, {});
  for (auto& block : blocks) block = stream.allocate<Byte>(mib);
  EXPECT_EQ(device.stats().device.live, 16 * mib);
  EXPECT_EQ(counts().allocations, 1U);
  EXPECT_EQ(counts().events, 0U);
}

TEST_F(Pool, FreeNeighboursMerge) {
  std::vector<mf::Buffer<Byte>> blocks(64);
  for (auto& block : blocks) block = device.allocate<Byte>(256 * kib);
  for (std::size_t i = 0; i < 56; ++i) blocks[i * 5 % 56] = {};
  blocks[0] = device.allocate<Byte>(7 * mib);
  blocks[1] = device.allocate<Byte>(7 * mib);
  EXPECT_EQ(counts().allocations, 1U);
}

TEST_F(Pool, AnotherStreamsBlockIsReusedBehindAWaitOnTheDevice) {
  device.set_limits({.device_bytes = mib});
  mf::sim::Hold hold(stream);
  const auto first = read_and_drop(stream, mib, 1);
  EXPECT_EQ(device.stats().device.pending, mib);
  const auto second = read_and_drop(other, mib, 2);
  other.flush();
  EXPECT_EQ(counts().commands_run, 0U);
  hold.release();
  other.sync();
  EXPECT_EQ(device.stats().device.driver_allocations, 1U);
  EXPECT_TRUE(all_bytes_are(first.span(), 1));
  EXPECT_TRUE(all_bytes_are(second.span(), 2));
}

TEST_F(Pool, WithMemoryToSpareAStalledStreamHoldsUpNoOther) {
  const mf::sim::Hold hold(stream);
  for (const std::size_t bytes : {mib, 70 * mib}) {
    stream.fill(stream.allocate<Byte>(bytes).first(4), 1);
    const auto block = other.allocate<Byte>(bytes);
    other.fill(block.first(4), 2);
    ASSERT_TRUE(other.sync_for(std::chrono::seconds(10)));
    EXPECT_TRUE(all_bytes_are(download(other, block.first(4)), 2));
  }
}

TEST_F(Pool, AHostThatRunsFarAheadOfAnotherStreamStopsGrowingThePool) {
  const mf::sim::Hold hold(other);
  for (int step = 0; step < 12; ++step) other.fill(stream.allocate<Byte>(20 * mib).first(4), 1);
  EXPECT_EQ(device.stats().device.driver_allocations, 4U);
}

TEST_F(Pool, AWorkspaceNeverWaitsBehindAnotherStream) {
  std::vector<mf::Piece> reversal(100);
  for (std::size_t i = 0; i < reversal.size(); ++i) reversal[i] = {i, reversal.size() - 1 - i, 1};
  const auto unpooled = [&](std::size_t bytes) { return device.allocate<Byte>(bytes, {.unpooled = true}); };
  const auto source = unpooled(reversal.size());
  stream.fill(source, 1);
  stream.sync();
  const mf::sim::Hold hold(stream);
  EXPECT_EQ(stream.copy_pieces(source, unpooled(source.size()), reversal).route, mf::Route::packed);
  std::vector<mf::Buffer<Byte>> rest_of_slab;
  while (const std::size_t idle = device.stats().device.cached) {
    rest_of_slab.push_back(other.allocate<Byte>(std::bit_floor(std::min(idle, 4 * mib))));
  }
  stream.fill(stream.allocate<Byte>(70 * mib).first(4), 1);
  EXPECT_EQ(other.copy_pieces(source, unpooled(source.size()), reversal).route, mf::Route::packed);
  EXPECT_TRUE(other.sync_for(std::chrono::seconds(10)));
}

TEST_F(Pool, ABlockUsedThroughSlicesOnSeveralStreamsWaitsForAll) {
  device.set_limits({.device_bytes = 3 * page});
  const auto seen = device.allocate<Byte>(3 * page, mf::Memory::pinned);
  const std::array readers{stream, other, device.stream()};
  auto block = device.allocate<Byte>(3 * page);
  stream.fill(block, 1);
  stream.sync();
  for (std::size_t i = 0; i < 3; ++i) readers[i].copy(block.slice(i * page, page), seen.slice(i * page, page));
  block = {};
  stream.fill(stream.allocate<Byte>(3 * page), 2);
  EXPECT_EQ(counts().commands_run, 1U);
  for (const mf::Stream& reader : readers) reader.sync();
  EXPECT_TRUE(all_bytes_are(seen.span(), 1));
}

TEST_F(Pool, APinnedBlockIsReusedOnlyAfterRealCompletion) {
  const auto target = device.allocate<Byte>(mib);
  auto source = stream.allocate<Byte>(mib, mf::Memory::pinned);
  const Byte* const address = source.span().data();
  stream.copy(std::exchange(source, {}), target);
  source = stream.allocate<Byte>(mib, mf::Memory::pinned);
  EXPECT_NE(source.span().data(), address);
  EXPECT_EQ(device.stats().pinned.pending, mib);
  stream.sync();
  EXPECT_EQ(stream.allocate<Byte>(mib, mf::Memory::pinned).span().data(), address);
}

TEST_F(Pool, AtItsCapAPipelineWaitsForTheOldestPinnedBlockAndReusesIt) {
  device.set_limits({.pinned_bytes = 3 * page});
  const auto target = device.allocate<Byte>(10 * page);
  Bytes expected;
  for (Byte i = 0; i < 10; ++i) {
    const auto chunk = stream.allocate<Byte>(page, mf::Memory::pinned);
    EXPECT_EQ(counts().commands_run, std::max(i - 2, 0));
    std::ranges::fill(chunk.span(), i);
    stream.copy(chunk, target.slice(i * page, page));
    expected.insert(expected.end(), page, i);
  }
  EXPECT_EQ(device.stats().pinned.driver_allocations, 3U);
  EXPECT_TRUE(same_bytes(download(stream, target), expected));
}

TEST_F(Pool, AtItsCapAStreamWaitsForItsOwnBlocksBeforeThoseOfAStalledStream) {
  device.set_limits({.pinned_bytes = 2 * page});
  for (const auto& [stalled, running] : {std::pair(stream, other), std::pair(other, stream)}) {
    const auto target = device.allocate<Byte>(2 * page);
    mf::sim::Hold hold(stalled);
    stalled.copy(stalled.allocate<Byte>(page, mf::Memory::pinned), target.first(page));
    for (int i = 0; i < 3; ++i) running.copy(running.allocate<Byte>(page, mf::Memory::pinned), target.last(page));
    running.sync();
    EXPECT_EQ(device.stats().pinned.pending, page);
    hold.release();
    stalled.sync();
  }
}

TEST_F(Pool, APinnedBlockCachedForOneNumaNodeIsNotGivenToADeviceOnAnother) {
  const mf::Device far = mf::Device::open("sim:1");
  ASSERT_NE(far.info().numa_node, info.numa_node);
  const Byte* const near = device.allocate<Byte>(mib, mf::Memory::pinned).span().data();
  EXPECT_NE(far.allocate<Byte>(mib, mf::Memory::pinned).span().data(), near);
  EXPECT_EQ(device.stats().pinned.cached, mib);
}

TEST_F(Pool, ARefusingDriverGetsCachedAndPendingBlocksBackAndIsAskedAgain) {
  stream.fill(stream.allocate<Byte>(8 * mib).first(4), 0);
  static_cast<void>(device.allocate<Byte>(page));
  mf::sim::inject(device, mf::sim::Fault::allocation, {.count = 2});
  const auto block = device.allocate<Byte>(12 * mib);
  EXPECT_EQ(counts().frees, 2U);

  const mf::MemoryStats before = device.stats().device;
  mf::sim::inject(device, mf::sim::Fault::allocation, {.count = mf::unlimited});
  EXPECT_FAILS(out_of_memory, device.allocate<Byte>(5000), "5000", "unlimited", "live 12582912", "injected");
  EXPECT_EQ(device.stats().device, before);
}

TEST_F(Pool, DropAndTrimLeavePendingBlocksAloneAndDoNotWait) {
  mf::sim::Hold hold(stream);
  stream.fill(stream.allocate<Byte>(8 * mib).first(4), 0);
  stream.fill(stream.allocate<Byte>(page, {.unpooled = true}), 0);
  device.trim();
  EXPECT_EQ(counts().frees, 0U);
  EXPECT_EQ(device.stats().device.pending, 8 * mib + page);
  hold.release();
  stream.sync();
  device.trim();
  EXPECT_EQ(counts().frees, 2U);
}

TEST_F(Pool, ABlockThatAFailedStreamMayStillTouchIsNotReused) {
  device.set_limits({.device_bytes = mib});
  mf::sim::inject(device, mf::sim::Fault::execution);
  stream.fill(stream.allocate<Byte>(mib), 0);
  EXPECT_FAILS(driver, stream.sync());
  EXPECT_FAILS(over_budget, other.allocate<Byte>(mib), "pending 1048576");
}

}  // namespace
