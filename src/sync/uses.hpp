// The last operation of each stream that has used an allocation.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "sync/timeline.hpp"

namespace mfy {

struct Use {
  Timeline* timeline = nullptr;
  Tick last = Tick::none;
  Tick last_write = Tick::none;
  Tick inherited = Tick::none;  // the last use by the block's previous owner, which every other stream must wait for
  bool native = false;          // the application's own work uses it there too, at ticks that nobody counts

  bool finished() const { return !native && timeline->reached(last); }
};

/// Not thread-safe. Nearly always there is one entry, which is kept inline.
class Uses {
 public:
  bool empty() const { return first_.timeline == nullptr; }

  void clear() noexcept {
    first_ = {};
    more_.reset();
  }

  /// The entry for `timeline`, added if there is none. Entries that are finished make room.
  Use& of(Timeline& timeline) {
    Use* found = nullptr;
    Use* spare = empty() ? &first_ : nullptr;
    for_each([&](Use& use) {
      if (use.timeline == &timeline) found = &use;
      if (!spare && use.finished()) spare = &use;
    });
    if (found) return *found;
    if (spare) return *spare = {&timeline};
    if (!more_) more_ = std::make_unique<std::vector<Use>>();
    return more_->emplace_back(Use{&timeline});
  }

  template <class Visit>
  void for_each(Visit&& visit) {
    if (empty()) return;
    visit(first_);
    if (!more_) return;
    for (Use& use : *more_) visit(use);
  }

  template <class Test>
  bool all_of(Test&& test) {
    bool all = true;
    for_each([&](Use& use) { all = test(use) && all; });
    return all;
  }

  bool finished() {
    return all_of([](const Use& use) { return use.finished(); });
  }

  /// At the last drop: puts a tick after the application's own work.
  void mark_native_work() noexcept {
    for_each([](Use& use) {
      if (std::exchange(use.native, false)) use.last = use.timeline->tick_after_native_work(use.last);
    });
  }

  /// Returns whether all the work is done: not if a stream has failed, and may still touch the memory.
  bool wait() noexcept {
    for_each([](const Use& use) { use.timeline->wait_ignoring_errors(use.last); });
    return finished();
  }

  bool peek() noexcept {
    return all_of([](const Use& use) { return use.timeline->peek(use.last); });
  }

 private:
  Use first_;
  std::unique_ptr<std::vector<Use>> more_;
};

}  // namespace mfy
