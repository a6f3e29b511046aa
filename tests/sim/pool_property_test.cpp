// Random allocations, uses and drops on several streams. Each block holds a number of its own from birth, and queued
// copies sample it into a log that is checked at the end. As sim runs work late, any early reuse shows there.
#include <deque>
#include <random>

#include "support/fixtures.hpp"

namespace {

using Word = std::uint32_t;
constexpr std::size_t steps = 3000;
constexpr std::size_t most_live = 24;

struct Lifetime {
  std::size_t born = 0;
  std::size_t dropped = steps;
  std::span<const Word> memory;  // set by the kernel that fills it, whenever that runs
};

struct Live {
  mf::Buffer<Word> buffer;
  Word number = 0;
  mf::Event filled;
};

class PoolProperty : public OnSim, public testing::WithParamInterface<std::tuple<unsigned, std::size_t>> {
 protected:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  mf::Stream& any_stream() { return streams_[below(streams_.size())]; }

  void allocate(std::size_t step) {
    const std::size_t count = 1 + below(std::size_t{16} << below(13));
    const mf::AllocateOptions options{.memory = static_cast<mf::Memory>(below(3)),
                                      .alignment = below(10) == 0 ? page : 0,
                                      .unpooled = below(20) == 0};
    const mf::Stream& on = any_stream();
    Live block{below(4) == 0 ? device.allocate<Word>(count, options) : on.allocate<Word>(count, options),
               static_cast<Word>(lifetimes_.size()),
               {}};
    lifetimes_.push_back({step, steps, {}});
    if (options.memory == mf::Memory::pinned) {
      fill(block.buffer.span(), block.number);
    } else {
      on.launch(fill_, 1, block.buffer, block.number);
      block.filled = on.record();
    }
    live_.push_back(std::move(block));
  }

  void sample(const Live& block) {
    const mf::Stream& on = any_stream();
    if (block.filled) on.wait(block.filled);
    on.copy(block.buffer.slice(below(block.buffer.size()), 1), log_.slice(expected_.size(), 1));
    expected_.push_back(block.number);
  }

  void act(std::size_t step) {
    const std::size_t choice = below(100);
    if (live_.empty() || (choice < 35 && live_.size() < most_live)) {
      allocate(step);
    } else if (choice < 65) {
      std::swap(live_[below(live_.size())], live_.back());
      sample(live_.back());
      lifetimes_[live_.back().number].dropped = step;
      live_.pop_back();
    } else if (choice < 96) {
      sample(live_[below(live_.size())]);
    } else if (choice < 98) {
      any_stream().sync();
    } else if (choice < 99) {
      device.trim();
    } else {
      std::exchange(any_stream(), device.stream()).flush();
    }
  }

  void check_statistics(std::size_t cap) const {
    const mf::Stats stats = device.stats();
    for (const bool pinned : {false, true}) {
      const mf::MemoryStats& held = pinned ? stats.pinned : stats.device;
      std::size_t asked = pinned ? log_.size_bytes() : 0;
      for (const Live& block : live_) asked += !block.filled == pinned ? block.buffer.size_bytes() : 0;
      ASSERT_GE(held.live, asked);
      ASSERT_LE(held.live, asked + asked / 4 + (live_.size() + 1) * page);
      ASSERT_EQ(held.live + held.pending + held.cached, held.reserved);
      ASSERT_LE(held.reserved, held.peak_reserved);
      ASSERT_LE(held.peak_reserved, cap);
    }
    ASSERT_EQ(stats.device.driver_allocations + stats.pinned.driver_allocations, counts().allocations);
  }

  void check_history() const {
    EXPECT_TRUE(std::ranges::equal(log_.span().first(expected_.size()), expected_));
    for (auto early = lifetimes_.begin(); early != lifetimes_.end(); ++early) {
      for (auto late = early + 1; late != lifetimes_.end() && late->born < early->dropped; ++late) {
        ASSERT_TRUE(late->memory.end() <= early->memory.begin() || early->memory.end() <= late->memory.begin())
            << "the blocks of steps " << early->born << " and " << late->born << " overlap";
      }
    }
  }

  void run(std::size_t cap) {
    device.set_limits({.device_bytes = cap, .pinned_bytes = cap});
    log_ = device.allocate<Word>(steps, mf::Memory::pinned);
    for (std::size_t step = 0; step < steps; ++step) {
      act(step);
      ASSERT_NO_FATAL_FAILURE(check_statistics(cap)) << "step " << step;
    }
    for (const mf::Stream& each : streams_) each.sync();
    check_history();
    live_.clear();
    log_ = {};
    device.trim();
    EXPECT_EQ(device.stats().device.reserved + device.stats().pinned.reserved, 0U);
    EXPECT_EQ(counts().frees, counts().allocations);
  }

 private:
  void fill(std::span<Word> memory, Word number) {
    lifetimes_[number].memory = memory;
    std::wmemset(reinterpret_cast<wchar_t*>(memory.data()), static_cast<wchar_t>(number), memory.size());
  }

  std::mt19937_64 random_{std::get<0>(GetParam())};
  std::deque<Lifetime> lifetimes_;
  std::vector<Word> expected_;
  const mf::Kernel fill_{
      {.name = "fill", .host = [this](const mf::Grid&, std::span<Word> memory, Word number) { fill(memory, number); }}};
  std::array<mf::Stream, 4> streams_{stream, device.stream(), device.stream(), device.stream()};
  std::vector<Live> live_;
  mf::Buffer<Word> log_;
};

TEST_P(PoolProperty, LiveBlocksNeverOverlapNoCopySeesAReusedOneAndStatisticsAddUp) { run(std::get<1>(GetParam())); }

INSTANTIATE_TEST_SUITE_P(SeedsAndCaps, PoolProperty,
                         testing::Combine(testing::Values(1U, 2U), testing::Values(mf::unlimited, 2 * mib)));

}  // namespace
