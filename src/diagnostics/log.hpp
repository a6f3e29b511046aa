// MEMFERRY_LOG: each choice of route as it is made, and at exit a summary of what could be done better.
#pragma once

#include "sync/observer.hpp"

namespace mfy {

class LogObserver final : public Observer {
  void start() override;
  void finish_at_exit() noexcept override;
  std::unique_ptr<Observation> begin(Stream& stream, const Operation& operation) override;
  void fell_back(Size bytes, std::string_view why) noexcept override;
};

}  // namespace mfy
