// The streams that the user has told to wait for a timeline's events, and that fail if the work before those does.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "sync/tick.hpp"

namespace mfy {

class Timeline;

/// Not thread-safe.
class DependentStreams {
 public:
  struct Wait {
    Tick awaited = Tick::none;  // a tick of the timeline that is waited for
    Timeline* dependent = nullptr;
    Tick first = Tick::none;  // the dependent's tick that waits; or the first and the last of several, which became one
    Tick last = Tick::none;
  };

  /// Ticks up to `completed` can no longer fail.
  void add(const Wait& wait, Tick completed) {
    std::erase_if(waits_, [=](const Wait& old) { return old.awaited <= completed; });
    waits_.push_back(wait);
    if (waits_.size() <= most_waits) return;
    const auto is_its = [&](const Wait& other) { return other.dependent == wait.dependent; };
    const auto oldest = std::ranges::find_if(waits_, is_its);
    const auto next = std::find_if(oldest + 1, waits_.end(), is_its);
    if (next == waits_.end()) return;
    next->awaited = std::max(next->awaited, oldest->awaited);
    next->first = oldest->first;
    waits_.erase(oldest);
  }

  /// Removes a wait for `failed` or a later tick.
  std::optional<Wait> take_one_behind(Tick failed) noexcept {
    const auto found = std::ranges::find_if(waits_, [=](const Wait& wait) { return wait.awaited >= failed; });
    if (found == waits_.end()) return {};
    const Wait wait = *found;
    waits_.erase(found);
    return wait;
  }

  void clear() noexcept { waits_.clear(); }

 private:
  // Bounds the list of a timeline that is never synchronised. A dependent that is further behind may fail a little
  // early.
  static constexpr Size most_waits = 64;

  std::vector<Wait> waits_;
};

}  // namespace mfy
