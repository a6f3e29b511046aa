// How the ranks learn, before a collective step, that they all mean the same and that none has failed. Every agreement
// has the same shape, so even ranks that are in different calls meet, and get an error instead of a hang. The numbers
// of a small all-reduce travel with their votes.
#pragma once

#include "base/failure.hpp"
#include "cluster/small_reduction.hpp"

namespace mfy {

enum class Call : std::int32_t { create, barrier, allocate, free, reserve, release_scratch, all_reduce, close };

struct Vote {
  Call call = Call::barrier;
  Size size = 0;
  Size detail = 0;  // what else must be the same everywhere
  bool flag = false;
  std::optional<Failure> failure{};
  bool would_sweep = false;             // it has dropped symmetric memory, and can wait for the others to free it
  std::span<const std::byte> values{};  // of an all-reduce whose `detail` is `detail_of` it; read when the vote is cast
};

inline constexpr Size most_bytes_in_vote = 256;

Size detail_of(DType type, Reduction reduction);

/// The same on all ranks, except that one that failed keeps its own failure.
struct Verdict {
  Size least_size = 0;
  Size greatest_size = 0;
  bool same_detail = true;
  bool any_flag = false;
  bool all_would_sweep = false;
  std::optional<Failure> failure;  // of the lowest rank that has one, or that the calls differ

  void check() const {
    if (failure) throw Failure(*failure);
  }
};

/// Stays where it is until it has finished, as the engine writes into it.
class Agreement {
 public:
  Agreement(Engine& engine, Vote vote);
  Agreement(const Agreement&) = delete;
  Agreement& operator=(const Agreement&) = delete;

  /// Returns whether the verdict is in.
  bool advance();
  const Verdict& verdict() const { return verdict_; }
  /// Reduced, if the ranks agree in everything and each has given its own.
  const std::byte* values() const;

 private:
  enum class Stage { voting, explaining, done };

  void count_votes();
  void read_explanation();

  Engine& engine_;
  const Vote vote_;
  Stage stage_ = Stage::voting;
  SmallReduction reduction_;
  int failed_rank_ = 0;
  Code failed_code_ = Code::misuse;
  Verdict verdict_;
};

}  // namespace mfy
