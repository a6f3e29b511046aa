#include "core/checker/veil.hpp"

#include <algorithm>

#include "base/mapping_mark.hpp"
#include "base/pages.hpp"

namespace mfy::checker {
namespace {

/// Its own inverse. Every byte changes.
void scramble(Range range) {
  std::byte* const bytes = range.data();
  for (Size i = 0, count = range.size(); i < count; ++i) bytes[i] ^= std::byte{0xD7};
}

}  // namespace

std::map<Size, Size>::iterator Veils::first_touching(Range range) {
  const auto next = ends_.upper_bound(range.begin);
  return next != ends_.begin() && std::prev(next)->second > range.begin ? std::prev(next) : next;
}

void Veils::draw(Range range) {
  for (auto next = first_touching(range); range.begin < range.end; range.begin = next++->second) {
    const Range gap{range.begin, next == ends_.end() ? range.end : std::min(range.end, next->first)};
    if (gap.begin < gap.end) {
      ends_.emplace_hint(next, gap.begin, gap.end);
      scramble(gap);
    }
    if (next == ends_.end()) return;
  }
}

void Veils::lift(Range range) noexcept {
  Range mapped;  // so that the many small runs of a strided download share a system call
  for (auto next = first_touching(range); next != ends_.end() && next->first < range.end; next = ends_.erase(next)) {
    const Range veil{next->first, next->second};
    if (!mapped.contains(veil) && !is_mapped(veil)) continue;
    mapped = {round_down(veil.begin, page_size()), round_up(veil.end, page_size())};
    scramble(veil);
  }
}

void Veils::abandon(Range range) noexcept { ends_.erase(first_touching(range), ends_.lower_bound(range.end)); }

}  // namespace mfy::checker
