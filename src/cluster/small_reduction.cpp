#include "cluster/small_reduction.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace mfy {

void SmallReduction::maximum(std::span<std::int64_t> low, std::span<const std::int64_t> high) {
  for (Size i = 0; i < std::min(low.size(), high.size()); ++i) low[i] = std::max(low[i], high[i]);
}

void SmallReduction::start(Engine& engine, std::span<const std::int64_t> words, Combine combine) {
  engine_ = &engine;
  combine_ = combine;
  std::ranges::copy(words, words_[own_].begin());
  counts_[own_] = words.size();
  distance_ = engine.facts.has_messages && engine.facts.size > 1 ? 0 : -1;
  if (!engine.facts.has_messages) engine.maximum({words_[own_].data(), words.size()});
  if (distance_ == 0) begin_round();
}

void SmallReduction::begin_round() {
  const int rank = engine_->facts.rank;
  const int in_rounds = static_cast<int>(std::bit_floor(static_cast<unsigned>(engine_->facts.size)));
  const int pairs = engine_->facts.size - in_rounds;
  const bool is_paired = rank < 2 * pairs;
  bool sends = true;
  receives_ = true;
  replaces_ = is_paired && rank % 2 == 0;
  if (distance_ == 0 && !is_paired) distance_ = 1;
  if (distance_ == 0 || distance_ == in_rounds) {
    partner_ = rank ^ 1;
    sends = replaces_ || distance_ != 0;
    receives_ = distance_ == 0;
    distance_ = replaces_ || distance_ != 0 ? -1 : 1;
  } else {
    const int other = (is_paired ? rank / 2 : rank - pairs) ^ distance_;
    partner_ = other < pairs ? 2 * other + 1 : other + pairs;
    distance_ = 2 * distance_ < in_rounds || is_paired ? 2 * distance_ : -1;
  }
  constexpr int tag = engine_tag(pieces, message_lanes);
  if (sends) sent_ = engine_->send(words_[own_].data(), counts_[own_] * sizeof(std::int64_t), partner_, tag);
  if (receives_) received_ = engine_->receive(words_[1 - own_].data(), sizeof words_[0], partner_, tag);
}

bool SmallReduction::advance() {
  for (;;) {
    const Size other = 1 - own_;
    if (Size bytes = 0; received_) {
      if (!engine_->has_finished(received_, &bytes)) return false;
      counts_[other] = bytes / sizeof(std::int64_t);
    }
    if (!engine_->has_finished(sent_)) return false;
    if (std::exchange(receives_, false)) {
      if (replaces_ || partner_ < engine_->facts.rank) own_ = other;
      if (!replaces_) combine_({words_[own_].data(), counts_[own_]}, {words_[1 - own_].data(), counts_[1 - own_]});
    }
    if (distance_ < 0) return true;
    begin_round();
  }
}

}  // namespace mfy
