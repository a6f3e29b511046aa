#include "device/observed.hpp"

namespace mfy {

Observations::Observations(Stream& stream, const Operation& operation) {
  try {
    for (Size i = 0; i < each_.size(); ++i) each_[i] = observers[i]->begin(stream, operation);
  } catch (...) {
    const Failure refusal = current_failure();
    end({}, &refusal);
    throw;
  }
}

void Observations::end(const Transfer& moved, const Failure* failure) noexcept {
  for (const auto& observation : each_) {
    if (observation) observation->end(moved, failure);
  }
}

void Observations::awaited_by(const Timeline& timeline) noexcept {
  for (const auto& observation : each_) {
    if (observation) observation->awaited_by(timeline);
  }
}

void Observations::learned(bool succeeded, bool holds_memory) {
  for (const auto& observation : each_) {
    if (observation) observation->learned(succeeded, holds_memory);
  }
}

Transfer observe(Stream& stream, const Operation& operation, const std::function<Transfer()>& work) {
  Observations observations(stream, operation);
  try {
    const Transfer moved = work();
    observations.end(moved, nullptr);
    return moved;
  } catch (...) {
    const Failure failure = current_failure();
    observations.end({}, &failure);
    throw;
  }
}

}  // namespace mfy
