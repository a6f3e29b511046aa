#include "transfer/plan/overlap.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

namespace mfy {
namespace {

using Signed = std::int64_t;

/// Asks whether a sum of strides, each taken from zero to `most` times, can fall into a range.
class SumSearch {
 public:
  /// A stride that is taken from `least` to `most` times.
  void add(Signed stride, Signed least, Signed most) {
    base_ += stride * (stride < 0 ? most : least);
    if (stride != 0 && most != least) terms_.push_back({std::abs(stride), most - least});
  }

  bool reaches(Signed low, Signed high) {
    // Equal strides, as two views of one tensor have, become one term. Then each level has few candidates.
    std::ranges::sort(terms_, std::greater(), &Term::stride);
    for (Size i = terms_.size(); i-- > 1;) {
      if (terms_[i].stride != terms_[i - 1].stride) continue;
      terms_[i - 1].most += terms_[i].most;
      terms_.erase(terms_.begin() + static_cast<std::ptrdiff_t>(i));
    }
    return search(terms_, low - base_, high - base_);
  }

 private:
  struct Term {
    Signed stride = 0;
    Signed most = 0;
  };
  using Terms = std::span<const Term>;

  /// The sums of the larger terms that the smaller ones could bring into the range: multiples of `step`.
  struct Split {
    Size larger = 0;
    Signed step = 0, first = 0, last = 0;

    Signed count() const { return last < first ? 0 : (last - first) / step + 1; }
  };

  static Signed length_of(Terms terms) {
    Signed length = 0;
    for (const Term& term : terms) length += term.stride * term.most;
    return length;
  }

  /// The one with the fewest sums to try. Rows and columns part in this way, however many rows there are.
  static Split best_split(Terms terms, Signed low, Signed high) {
    const Signed length = length_of(terms);
    Split best;
    Signed step = 0;
    Signed reach = 0;
    for (Size larger = 1; larger <= terms.size(); ++larger) {
      step = std::gcd(step, terms[larger - 1].stride);
      reach += terms[larger - 1].stride * terms[larger - 1].most;
      const Signed first = (std::max<Signed>(low - (length - reach), 0) + step - 1) / step * step;
      const Split split{larger, step, first, std::min(reach, high)};
      // With all the terms on one side nothing is gained, unless that settles it.
      const bool helps = larger < terms.size() || larger == 1 || split.count() == 0;
      if (helps && (best.larger == 0 || split.count() < best.count())) best = split;
    }
    return best;
  }

  bool search(Terms terms, Signed low, Signed high) {
    if (high < 0) return false;
    if (low <= 0) return true;
    if (terms.empty()) return false;
    const Split split = best_split(terms, low, high);
    for (Signed sum = split.first; sum <= split.last; sum += split.step) {
      if (--steps_left_ < 0) return true;
      if (search(terms.subspan(split.larger), low - sum, high - sum) &&
          (split.larger == 1 || search(terms.first(split.larger), sum, sum))) {
        return true;
      }
    }
    return false;
  }

  std::vector<Term> terms_;
  Signed base_ = 0;
  Signed steps_left_ = 1'000'000;
};

Signed last_of(const Strides::Axis& axis) { return static_cast<Signed>(axis.count) - 1; }

/// The usual case, in one pass: each axis steps over all that the finer ones cover.
bool is_nested(const Strides& strides) {
  const Strides ordered = strides.ordered_by(destination);
  Size covered = ordered.run;
  return std::all_of(ordered.axes.rbegin(), ordered.axes.rend(), [&](const Strides::Axis& axis) {
    const Size stride = magnitude(axis.stride[destination]);
    return stride >= std::exchange(covered, covered + (axis.count - 1) * stride);
  });
}

/// Sets the bits from `first` to before `end`, and returns whether none was set.
bool claim(std::vector<std::uint64_t>& bits, Size first, Size end) {
  std::uint64_t taken = 0;
  for (Size word = first / 64; word * 64 < end; ++word) {
    std::uint64_t mask = ~std::uint64_t{0};
    if (word == first / 64) mask <<= first % 64;
    if (word == end / 64) mask &= (std::uint64_t{1} << end % 64) - 1;
    taken |= bits[word] & mask;
    bits[word] |= mask;
  }
  return taken == 0;
}

/// Without sorting, which would cost more than copying small pieces: they ascend, or a small bitmap holds them.
bool are_plainly_apart(const Pieces& pieces) {
  Range all{unlimited, 0};
  Size alignments = 0;
  bool ascend = true;
  for (const Piece& piece : pieces) {
    ascend = ascend && piece.offset[destination] >= all.end;
    all = {std::min(all.begin, piece.offset[destination]), std::max(all.end, piece.offset[destination] + piece.bytes)};
    alignments |= piece.offset[destination] | piece.bytes;
  }
  if (ascend || alignments == 0) return true;
  const int shift = std::countr_zero(alignments);
  const Size words = (all.size() >> shift) / 64 + 1;
  if (words > 8 * pieces.size()) return false;
  std::vector<std::uint64_t> bits(words);
  return std::ranges::all_of(pieces, [&](const Piece& piece) {
    const Size first = (piece.offset[destination] - all.begin) >> shift;
    return claim(bits, first, first + (piece.bytes >> shift));
  });
}

}  // namespace

std::optional<Size> self_overlap(const Strides& strides) {
  if (is_nested(strides)) return {};
  // Two elements differ first along some axis, in a direction that is ours to choose, and in any way along later ones.
  const auto reach = static_cast<Signed>(strides.run) - 1;
  for (Size first = strides.axes.size(); first-- > 0;) {
    if (strides.axes[first].count == 1) continue;
    SumSearch sums;
    for (Size i = first; i < strides.axes.size(); ++i) {
      const Strides::Axis& axis = strides.axes[i];
      sums.add(axis.stride[destination], i == first ? 1 : -last_of(axis), last_of(axis));
    }
    if (sums.reaches(-reach, reach)) return first;
  }
  return {};
}

bool sides_overlap(const Strides& strides, Signed shift, Size written_run) {
  SumSearch sums;
  for (const Strides::Axis& axis : strides.axes) {
    sums.add(axis.stride[source], 0, last_of(axis));
    sums.add(-axis.stride[destination], 0, last_of(axis));
  }
  const Signed apart = shift + static_cast<Signed>(strides.offset[destination] - strides.offset[source]);
  const auto reach = static_cast<Signed>(strides.run) - 1;
  return sums.reaches(apart - reach, apart + (written_run == 0 ? reach : static_cast<Signed>(written_run) - 1));
}

std::optional<Collision> find_collision(const Pieces& pieces, std::optional<Signed> shift) {
  if (!shift && are_plainly_apart(pieces)) return {};
  struct Interval {
    Signed begin = 0;
    Signed end = INT64_MIN;
    Size piece = 0;
    Role role = source;
  };
  std::vector<Interval> intervals;
  for (Size i = 0; i < pieces.size(); ++i) {
    for (const Role role : {source, destination}) {
      if (pieces[i].bytes == 0 || (role == source && !shift)) continue;
      const Signed begin = static_cast<Signed>(pieces[i].offset[role]) + (role == destination ? shift.value_or(0) : 0);
      intervals.push_back({begin, begin + static_cast<Signed>(pieces[i].bytes), i, role});
    }
  }
  std::ranges::sort(intervals, {}, &Interval::begin);
  std::array<Interval, 2> furthest;
  for (const Interval& next : intervals) {
    if (next.begin < furthest[destination].end)
      return Collision{furthest[destination].piece, next.piece, next.role == source};
    if (next.role == destination && next.begin < furthest[source].end)
      return Collision{next.piece, furthest[source].piece, true};
    if (next.end > furthest[next.role].end) furthest[next.role] = next;
  }
  return {};
}

}  // namespace mfy
