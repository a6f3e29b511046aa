// A message or a collective step that is under way. It never waits for another rank: its team asks it to advance.
#pragma once

#include "base/failure.hpp"
#include "device/observed.hpp"

namespace mfy {

class TeamOperation {
 public:
  TeamOperation() = default;
  TeamOperation(const TeamOperation&) = delete;
  TeamOperation& operator=(const TeamOperation&) = delete;
  virtual ~TeamOperation() = default;

  // These two run under the team's lock. They throw only if the engine fails, which breaks the team.

  /// Does what must happen in the order of the user's calls.
  virtual void begin() {}
  /// Returns whether it is over, with `failure` or `moved` set.
  virtual bool advance() = 0;

  /// Drops its buffers, under no lock.
  virtual void let_go() noexcept {}

  /// Once it has finished: the program is told so, and gets what it moved or its failure.
  Transfer conclude() {
    if (observed) observed->learned(!failure, false);
    if (failure) throw Failure(*failure);
    return moved;
  }

  std::atomic<bool> finished{false};  // set after let_go; the two below may then be read
  std::optional<Failure> failure;
  Transfer moved;
  std::optional<Observations> observed;
};

}  // namespace mfy
