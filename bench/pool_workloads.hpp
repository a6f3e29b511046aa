// The two pool workloads, for any pool. Hot: a loop on 4 KiB. Trace: many live blocks, log-uniform from 256 B to 4 MiB,
// with one freed at random and one allocated at each step.
#pragma once

#include <algorithm>

#include "run.hpp"

namespace bench {

/// The first `live` steps fill the slots in order.
struct Trace {
  struct Step {
    std::uint32_t slot;
    std::uint32_t bytes;
  };
  std::size_t live = 0;
  std::vector<Step> steps;
};

/// Where a block lies. Blocks of different owners cannot overlap.
struct Location {
  std::uintptr_t owner = 0;
  std::uintptr_t start = 0;
  friend auto operator<=>(const Location&, const Location&) = default;
};

/// A pool under test. Times are the seconds of one allocation and one free, as each thread sees them.
struct Contender {
  std::string name;
  std::function<double(std::size_t pairs, unsigned threads)> hot;
  std::function<double(const Trace& trace, unsigned threads)> trace;
  /// Throws if the blocks that a trace leaves live overlap.
  std::function<void(const Trace& trace)> check;
};

/// One thread's live blocks. A Client is that thread's view of a pool, and has allocate, free and locate.
template <class Client>
class LiveSet {
 public:
  LiveSet(Client client, const Trace& trace) : client_(std::move(client)) {
    blocks_.reserve(trace.live);
    for (std::size_t i = 0; i < trace.live; ++i) blocks_.push_back(client_.allocate(trace.steps[i].bytes));
  }
  LiveSet(const LiveSet&) = delete;
  LiveSet& operator=(const LiveSet&) = delete;
  ~LiveSet() {
    for (auto& block : blocks_) client_.free(block);
  }

  void play(std::span<const Trace::Step> steps) {
    for (const auto [slot, bytes] : steps) {
      client_.free(blocks_[slot]);
      blocks_[slot] = client_.allocate(bytes);
    }
  }

  Location locate(std::size_t slot) { return client_.locate(blocks_[slot]); }

 private:
  Client client_;
  std::vector<decltype(client_.allocate(0))> blocks_;
};

/// `connect()` gives a thread its Client.
template <class Connect>
Contender contender(std::string name, Connect connect) {
  using Blocks = LiveSet<decltype(connect())>;
  const auto hot = [=](std::size_t pairs, unsigned threads) {
    const auto prepare = [&](unsigned) {
      auto loop = [pairs, client = connect()] {
        for (std::size_t pair = 0; pair < pairs; ++pair) {
          auto block = client.allocate(4 * kib);
          client.free(block);
        }
      };
      loop();
      return loop;
    };
    return seconds_on_threads(threads, prepare) / static_cast<double>(pairs);
  };
  const auto timed_trace = [=](const Trace& trace, unsigned threads) {
    const auto steps = std::span(trace.steps).subspan(trace.live);
    const auto timed = steps.last(steps.size() / 2);
    const auto prepare = [&](unsigned) {
      const auto blocks = std::make_shared<Blocks>(connect(), trace);
      blocks->play(steps.first(steps.size() - timed.size()));
      return [=] { blocks->play(timed); };
    };
    return seconds_on_threads(threads, prepare) / static_cast<double>(timed.size());
  };
  const auto check = [=](const Trace& trace) {
    Blocks blocks(connect(), trace);
    blocks.play(std::span(trace.steps).subspan(trace.live));
    std::vector<std::pair<Location, std::size_t>> found(trace.live);
    for (const auto [slot, bytes] : trace.steps) found[slot].second = bytes;
    for (std::size_t slot = 0; slot < trace.live; ++slot) found[slot].first = blocks.locate(slot);
    std::ranges::sort(found);
    const auto overlap = [](const auto& a, const auto& b) {
      return a.first.owner == b.first.owner && a.first.start + a.second > b.first.start;
    };
    verify(std::ranges::adjacent_find(found, overlap) == found.end(), "a pool's live blocks are disjoint");
  };
  return {std::move(name), hot, timed_trace, check};
}

/// Each is built only if its library was found.
Contender umf_pool();
Contender vma_pool();
/// Its threads share nothing, so what a second one costs it is the machine's doing.
Contender unshared_vma_pool();

}  // namespace bench
