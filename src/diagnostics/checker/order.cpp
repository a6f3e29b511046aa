#include "diagnostics/checker/order.hpp"

#include <algorithm>

namespace mfy::checker {

Size VectorClock::of(const StreamClock& clock) const {
  const auto found = std::ranges::find(entries_, &clock, &std::pair<StreamClock*, Size>::first);
  return found == entries_.end() ? 0 : found->second;
}

void VectorClock::raise(StreamClock& clock, Size number) {
  if (number <= clock.known) return;
  std::erase_if(entries_, [](const auto& entry) { return entry.second <= entry.first->known; });
  const auto found = std::ranges::find(entries_, &clock, &std::pair<StreamClock*, Size>::first);
  if (found == entries_.end()) {
    entries_.emplace_back(&clock, number);
  } else {
    found->second = std::max(found->second, number);
  }
}

void VectorClock::join(const VectorClock& other) {
  for (const auto& [clock, number] : other.entries_) raise(*clock, number);
}

void VectorClock::make_known() const noexcept {
  for (const auto& [clock, number] : entries_) clock->known = std::max(clock->known, number);
}

bool VectorClock::has_unfinished(Size StreamClock::* mark) const {
  return std::ranges::any_of(
      entries_, [=](const auto& entry) { return std::min(entry.second, entry.first->*mark) > entry.first->known; });
}

}  // namespace mfy::checker
