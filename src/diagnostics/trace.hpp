// MEMFERRY_TRACE: a span for each operation, and counters for each device's memory.
#pragma once

#include "sync/observer.hpp"

namespace mfy {

class TraceObserver final : public Observer {
  void start() override;
  void finish_at_exit() noexcept override;
  void device_closed(const Description& device) noexcept override;
  std::unique_ptr<Observation> begin(Stream& stream, const Operation& operation) override;
  void allocated(Allocation& allocation) noexcept override;
  void memory_changed(Device& device) noexcept override;
};

}  // namespace mfy
