#include "diagnostics/checker/footprint.hpp"

#include <algorithm>

namespace mfy::checker {
namespace {

// 64 MiB of them.
constexpr Size most_runs = 4 * mib;

void sort_and_join(std::vector<Range>& runs) {
  std::erase_if(runs, [](Range run) { return run.size() == 0; });
  if (!std::ranges::is_sorted(runs, {}, &Range::begin)) std::ranges::sort(runs, {}, &Range::begin);
  Size kept = 0;
  for (const Range run : runs) {
    if (kept != 0 && run.begin <= runs[kept - 1].end) {
      runs[kept - 1].end = std::max(runs[kept - 1].end, run.end);
    } else {
      runs[kept++] = run;
    }
  }
  runs.resize(kept);
  runs.shrink_to_fit();
}

}  // namespace

Footprint::Footprint(const MemoryAccess& touch) : hull_(touch.host_range()) {
  if (hull_.size() == 0) hull_ = {touch.slice.offset, touch.slice.offset + touch.slice.size};
  if (!touch.runs) return;
  std::vector<Range> runs = (*touch.runs)(most_runs).value_or(std::vector<Range>());
  sort_and_join(runs);
  for (Range& run : runs) run = {hull_.begin + run.begin, hull_.begin + run.end};
  if (!runs.empty()) hull_ = {runs.front().begin, runs.back().end};
  if (runs.size() != 1) scattered_ = std::make_shared<const std::vector<Range>>(std::move(runs));
}

Range Footprint::first_shared(const Footprint& other) const {
  if (!hull_.touches(other.hull_)) return {};
  std::span<const Range> few = runs();
  std::span<const Range> many = other.runs();
  if (few.size() > many.size()) std::swap(few, many);
  auto next = many.begin();
  for (const Range run : few) {
    const auto lies_before = [=](Range candidate) { return candidate.end <= run.begin; };
    if (next != many.end() && lies_before(*next)) ++next;  // interleaved views need no search
    if (next != many.end() && lies_before(*next)) next = std::partition_point(next, many.end(), lies_before);
    if (next == many.end()) break;
    if (next->touches(run)) return {std::max(run.begin, next->begin), std::min(run.end, next->end)};
  }
  return {};
}

}  // namespace mfy::checker
