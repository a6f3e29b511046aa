#include <cmath>
#include <random>
#include <thread>

#include "support/fixtures.hpp"

namespace {

class Pool : public EveryDevice {
 protected:
  mf::MemoryStats stats_of(mf::Memory memory) const {
    return memory == mf::Memory::pinned ? device.stats().pinned : device.stats().device;
  }
  std::size_t driver_allocations() const {
    return device.stats().device.driver_allocations + device.stats().pinned.driver_allocations;
  }
};

TEST_F(Pool, BytesGoFromLiveToCachedAndTrimReturnsThem) {
  for (const mf::Memory memory : memories()) {
    for (const std::size_t bytes : {std::size_t{1}, 100 * kib + 1, 9 * mib}) {
      auto buffer = device.allocate<Byte>(bytes, memory);
      const mf::MemoryStats held = stats_of(memory);
      EXPECT_GE(held.live, bytes);
      EXPECT_LE(held.live, bytes + bytes / 32 + page);
      buffer = {};
      const mf::MemoryStats dropped = stats_of(memory);
      EXPECT_EQ(dropped.live, 0U);
      EXPECT_EQ(dropped.cached, held.reserved);
      buffer = stream.allocate<Byte>(bytes, memory);
      EXPECT_EQ(stats_of(memory), held);
      buffer = {};
      device.trim();
      EXPECT_EQ(stats_of(memory).reserved, 0U);
      EXPECT_GE(stats_of(memory).peak_reserved, held.reserved);
    }
  }
}

TEST_F(Pool, ASteadyLoopMakesNoDriverAllocationAfterItsFirstStep) {
  const Bytes data = random_bytes(300 * kib);
  const mf::Stream other = device.stream();
  std::size_t warm = 0;
  for (int step = 0; step < 20; ++step) {
    for (const std::size_t bytes : {std::size_t{100}, 40 * kib, data.size()}) {
      const auto host = device.allocate<Byte>(bytes, mf::Memory::pinned);
      const auto first = stream.allocate<Byte>(bytes);
      const auto second = device.allocate<Byte>(bytes);
      std::memcpy(host.span().data(), data.data(), bytes);
      stream.copy(host, first);
      other.wait(stream.record());
      other.copy(first, second);
      ASSERT_TRUE(same_bytes(download(other, second), std::span(data).first(bytes)));
      stream.sync();
    }
    if (step == 0) warm = driver_allocations();
  }
  EXPECT_EQ(driver_allocations(), warm);
}

TEST_F(Pool, ALoopThatNeverWaitsReusesItsBlocks) {
  const auto source = device.allocate<std::uint32_t>(200, mf::Memory::pinned);
  const auto result = device.allocate<std::uint32_t>(200);
  for (std::uint32_t i = 0; i < 200; ++i) source.span()[i] = i;
  std::size_t warm = 0;
  for (std::size_t i = 0; i < 200; ++i) {
    const auto temporary = stream.allocate<std::uint32_t>(64 * kib);
    stream.copy(source.slice(i, 1), temporary.first(1));
    stream.copy(temporary.first(1), result.slice(i, 1));
    if (i == 0) warm = driver_allocations();
  }
  EXPECT_EQ(driver_allocations(), warm);
  EXPECT_TRUE(std::ranges::equal(download(stream, result), source.span()));
}

TEST_F(Pool, AnUnpooledBlockIsADriverAllocationAndIsNeverCached) {
  for (const mf::Memory memory : memories()) {
    const std::size_t before = driver_allocations();
    for (int round = 0; round < 2; ++round) {
      auto buffer = device.allocate<Byte>(5000, {.memory = memory, .unpooled = true});
      EXPECT_EQ(stats_of(memory).reserved, 5000U);
      stream.fill(buffer.first(10), 1);
      stream.copy(buffer.first(10), buffer.last(10));
      buffer = {};
      stream.sync();
      EXPECT_EQ(stats_of(memory).reserved, 0U);
    }
    EXPECT_EQ(driver_allocations(), before + 2);
  }
}

TEST_F(Pool, ALargerAlignmentIsHonouredAndItsBlocksAreReused) {
  // OpenCL has no call for it, so only a device that works on host pages can.
  const bool can_align = info.backend != mf::Backend::opencl || info.import_support != mf::ImportSupport::none;
  for (const mf::Memory memory : memories()) {
    const auto neighbour = device.allocate<Byte>(1, memory);
    for (const std::size_t alignment : {std::size_t{256}, page, 64 * kib}) {
      const mf::AllocateOptions options{.memory = memory, .alignment = alignment};
      if (memory != mf::Memory::pinned && alignment > info.alignment && !can_align) {
        EXPECT_FAILS(unsupported, device.allocate<Byte>(1000, options), std::to_string(alignment));
        continue;
      }
      auto buffer = device.allocate<Byte>(1000, options);
      if (memory == mf::Memory::pinned || info.backend != mf::Backend::opencl) {
        const void* address = memory == mf::Memory::pinned ? buffer.span().data() : stream.native(buffer).handle;
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(address) % alignment, 0U);
      }
      buffer = {};
      stream.sync();
      const std::size_t before = driver_allocations();
      buffer = device.allocate<Byte>(1000, options);
      EXPECT_EQ(driver_allocations(), before) << alignment;
    }
  }
  EXPECT_FAILS(invalid_argument, device.allocate<Byte>(1, {.alignment = 48}), "48", "power of two");
}

TEST_F(Pool, ARequestLargerThanTheDeviceIsRefusedAndLosesNothing) {
  static_cast<void>(device.allocate<Byte>(mib));
  const mf::MemoryStats before = device.stats().device;
  EXPECT_FAILS(out_of_memory, device.allocate<Byte>(info.max_buffer_bytes + 1), std::to_string(info.max_buffer_bytes));
  for (const mf::Memory memory : memories()) EXPECT_FAILS(out_of_memory, stream.allocate<Byte>(SIZE_MAX, memory));
  EXPECT_FAILS(out_of_range, device.allocate<double>(SIZE_MAX / 4));
  EXPECT_EQ(device.stats().device, before);
}

TEST_F(Pool, StatisticsCountCopiesAndBytesByRoute) {
  const Bytes data = random_bytes(1000);
  const auto buffer = device.allocate<Byte>(data.size());
  const mf::Route route = stream.copy(data, buffer).route;
  device.stream().copy(data, device.allocate<Byte>(data.size()), {.route = route});
  EXPECT_EQ(device.stats().route(route).copies, 2U);
  EXPECT_EQ(device.stats().route(route).bytes, 2000U);
}

TEST_F(Pool, ThreadsThatAllocateAtOnceGetBlocksOfTheirOwnFromFewSlabs) {
  const auto churn = [this](Byte tag) {
    std::vector<mf::Buffer<Byte>> blocks(8);
    for (std::size_t i = 0; i < 4000; ++i) {
      mf::Buffer<Byte>& block = blocks[i % blocks.size()];
      ASSERT_TRUE(block.empty() || (block.span().front() == tag && block.span().back() == tag));
      block = device.allocate<Byte>(1 + i * 37 % 3000, mf::Memory::pinned);
      block.span().front() = block.span().back() = tag;
    }
  };
  {
    const std::jthread first(churn, 1);
    const std::jthread second(churn, 2);
    churn(3);
  }
  EXPECT_EQ(device.stats().pinned.live, 0U);
  EXPECT_LE(device.stats().pinned.driver_allocations, 16U);
}

TEST_F(Pool, ReadingStatisticsOnAnotherThreadCausesNoDriverAllocation) {
  const auto keeps_the_slab = device.allocate<Byte>(1);
  static_cast<void>(device.allocate<Byte>(page));
  const std::size_t warm = driver_allocations();
  {
    const std::jthread monitor([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) static_cast<void>(device.stats());
    });
    for (int i = 0; i < 20000; ++i) static_cast<void>(device.allocate<Byte>(page));
  }
  EXPECT_EQ(driver_allocations(), warm);
}

TEST_F(Pool, AHugeRandomTraceReservesLittleMoreThanIsLive) {
  constexpr std::size_t steps = 500'000;
  std::mt19937_64 random(1);
  std::vector<mf::Buffer<Byte>> blocks(1000);
  std::size_t live = 0;
  std::size_t peak = 0;
  for (std::size_t step = 0; step < steps; ++step) {
    mf::Buffer<Byte>& block = blocks[step < blocks.size() ? step : random() % blocks.size()];
    live -= std::exchange(block, {}).size();
    block = stream.allocate<Byte>(
        static_cast<std::size_t>(std::exp2(8 + static_cast<double>(random() % 14'000'000) / 1e6)));
    peak = std::max(peak, live += block.size());
  }
  const mf::MemoryStats stats = device.stats().device;
  EXPECT_LE(stats.peak_reserved, peak * (info.backend == mf::Backend::opencl ? 130 : 125) / 100);
  EXPECT_LT(stats.driver_allocations, steps / 200);
}

TEST_F(Pool, AHugeCycleOfManySizesSettles) {
  std::size_t warm = 0;
  for (int round = 0; round < 5; ++round) {
    for (const std::size_t smallest : {500 * kib, 9 * mib}) {
      std::vector<mf::Buffer<Byte>> phase;
      for (std::size_t total = 0; total < 200 * mib; total += phase.back().size()) {
        phase.push_back(stream.allocate<Byte>(smallest + 100 * phase.size()));
      }
    }
    if (round == 1) warm = driver_allocations();
  }
  EXPECT_EQ(driver_allocations(), warm);
}

}  // namespace
