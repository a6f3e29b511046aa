#include "diagnostics/checker/poisoned_ranges.hpp"

#include <algorithm>

#include "base/os/mapping_mark.hpp"
#include "base/os/pages.hpp"

namespace mfy::checker {
namespace {

/// Its own inverse. Every byte changes.
void scramble(Range range) {
  // In blocks, since a sanitizer checks each access.
  using Block [[gnu::vector_size(16), gnu::may_alias]] = unsigned char;
  constexpr unsigned char mask = 0xD7;
  auto* next = reinterpret_cast<unsigned char*>(range.data());
  unsigned char* const end = next + range.size();
  for (; next != end && address_of(next) % sizeof(Block) != 0; ++next) *next ^= mask;
  for (; static_cast<Size>(end - next) >= sizeof(Block); next += sizeof(Block)) *reinterpret_cast<Block*>(next) ^= mask;
  for (; next != end; ++next) *next ^= mask;
}

}  // namespace

std::map<Size, Size>::iterator PoisonedRanges::first_touching(Range range) {
  const auto next = ends_.upper_bound(range.begin);
  return next != ends_.begin() && std::prev(next)->second > range.begin ? std::prev(next) : next;
}

void PoisonedRanges::poison(Range range) {
  for (auto next = first_touching(range); range.begin < range.end; range.begin = next++->second) {
    const Range gap{range.begin, next == ends_.end() ? range.end : std::min(range.end, next->first)};
    if (gap.begin < gap.end) {
      ends_.emplace_hint(next, gap.begin, gap.end);
      scramble(gap);
    }
    if (next == ends_.end()) return;
  }
}

void PoisonedRanges::unpoison(Range range) noexcept {
  Range mapped;  // so that the many small runs of a strided download share a system call
  for (auto next = first_touching(range); next != ends_.end() && next->first < range.end; next = ends_.erase(next)) {
    const Range poisoned{next->first, next->second};
    if (!mapped.contains(poisoned) && !is_mapped(poisoned)) continue;
    mapped = {round_down(poisoned.begin, page_size()), round_up(poisoned.end, page_size())};
    scramble(poisoned);
  }
}

void PoisonedRanges::abandon(Range range) noexcept { ends_.erase(first_touching(range), ends_.lower_bound(range.end)); }

}  // namespace mfy::checker
