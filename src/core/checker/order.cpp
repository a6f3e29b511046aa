#include "core/checker/order.hpp"

#include <algorithm>

namespace mfy::checker {

Size Clock::of(const Lane& lane) const {
  const auto found = std::ranges::find(entries_, &lane, &std::pair<Lane*, Size>::first);
  return found == entries_.end() ? 0 : found->second;
}

void Clock::raise(Lane& lane, Size number) {
  if (number <= lane.known) return;
  std::erase_if(entries_, [](const auto& entry) { return entry.second <= entry.first->known; });
  const auto found = std::ranges::find(entries_, &lane, &std::pair<Lane*, Size>::first);
  if (found == entries_.end()) {
    entries_.emplace_back(&lane, number);
  } else {
    found->second = std::max(found->second, number);
  }
}

void Clock::join(const Clock& other) {
  for (const auto& [lane, number] : other.entries_) raise(*lane, number);
}

void Clock::make_known() const noexcept {
  for (const auto& [lane, number] : entries_) lane->known = std::max(lane->known, number);
}

bool Clock::has_unfinished(Size Lane::* mark) const {
  return std::ranges::any_of(
      entries_, [=](const auto& entry) { return std::min(entry.second, entry.first->*mark) > entry.first->known; });
}

}  // namespace mfy::checker
