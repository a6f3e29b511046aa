// A reduction of a few hundred bytes over all ranks, with any rule, by the engine's messages.
//
// It is recursive doubling: in each round a rank swaps all that it has with a partner, and both combine the two. Where
// the ranks are no power of two, the first few pair up, and the even one of each pair sits the rounds out. The lower
// ranks' bytes are always the first operand, so that all ranks get the same bits.
#pragma once

#include <array>

#include "cluster/engine.hpp"

namespace mfy {

/// Stays where it is until it has finished, as the engine reads and writes it.
class SmallReduction {
 public:
  static constexpr Size most_words = Engine::max_values;
  /// Puts the result in `low`. The two may differ in length, and the result has that of `low`.
  using Combine = void (*)(std::span<std::int64_t> low, std::span<const std::int64_t> high);

  static void maximum(std::span<std::int64_t> low, std::span<const std::int64_t> high);

  /// An engine without messages finds the maximum, whatever `combine` is, and before this returns.
  void start(Engine& engine, std::span<const std::int64_t> words, Combine combine = maximum);
  /// Returns whether the result is in.
  bool advance();
  std::span<const std::int64_t> result() const { return {words_[own_].data(), counts_[own_]}; }

 private:
  void begin_round();

  Engine* engine_ = nullptr;
  Combine combine_ = nullptr;
  int distance_ = 0;  // to the next round's partner; 0 before the first, and -1 when none is left
  int partner_ = 0;
  bool receives_ = false, replaces_ = false;
  std::optional<Ticket> sent_, received_;
  std::array<std::array<std::int64_t, most_words>, 2> words_;  // this rank's and its partner's, in either order
  std::array<Size, 2> counts_{};
  Size own_ = 0;
};

}  // namespace mfy
