// Carries out an operation under the eyes of the observers.
#pragma once

#include "device/operation.hpp"
#include "device/stream.hpp"

namespace mfy {

/// What all the observers make of one operation.
class Observations {
 public:
  /// Fails if the checker finds that the operation is a bug.
  Observations(Stream& stream, const Operation& operation);
  void end(const Transfer& moved, const Failure* failure) noexcept;
  void awaited_by(const Timeline& timeline) noexcept;
  void learned(bool succeeded, bool holds_memory);

 private:
  std::array<std::unique_ptr<Observation>, observers.size()> each_;
};

/// Begins an operation whose arguments are valid, does `work`, and ends it. An operation that is no transfer gives only
/// its bytes as the result.
Transfer observe(Stream& stream, const Operation& operation, const std::function<Transfer()>& work);

/// The same for an operation that is no transfer, and only while somebody observes.
template <class Work>
void observed(Stream& stream, const Operation& operation, Work&& work) {
  if (!is_observed()) [[likely]] {
    return work();
  }
  observe(stream, operation, [&] {
    work();
    return Transfer{.bytes = operation.touches.empty() ? 0 : operation.touches.front().slice.size};
  });
}

}  // namespace mfy
