// The Request of a team's operation.
#pragma once

#include <thread>

#include "cluster/payload.hpp"
#include "cluster/team.hpp"
#include "device/request.hpp"

namespace mfy {

/// Waits for the operation, and reports its failure.
inline Transfer outcome_of(Team& team, TeamOperation& operation) {
  team.wait(operation);
  return operation.conclude();
}

class TeamRequest final : public Request {
 public:
  TeamRequest(Team& team, std::shared_ptr<TeamOperation> operation) : team_(team), operation_(std::move(operation)) {}
  ~TeamRequest() override {
    if (!is_started_) return;
    if (waits_when_dropped_ || operation_->finished) ignore_errors([this] { outcome_of(*team_, *operation_); });
  }

  /// The operation has been started, on this memory.
  void started_on(const Payload& payload) {
    // The user takes the last drop of such memory as leave to free it.
    const auto* const external = dynamic_cast<const ExternalAllocation*>(payload.slice.allocation);
    waits_when_dropped_ = external && external->waits_when_dropped;
    bytes_ = payload.bytes();
    is_started_ = true;
    team_->leave_to_advance();
  }

  Device& device() const override { return team_->device(); }
  bool finishes_by(Clock::time_point deadline) override {
    if (deadline == no_deadline) team_->wait(*operation_);
    while (!team_->has_finished(*operation_)) {
      if (Clock::now() >= deadline) return false;
      do_side_work();
      std::this_thread::yield();
    }
    return true;
  }
  Transfer outcome() override { return outcome_of(*team_, *operation_); }
  bool needs_polling() const override { return true; }
  void cancel() override {
    if (operation_->finished) return;
    fail(Code::unsupported, "a message cannot be cancelled, since the other rank would wait for it for ever");
  }
  Progress progress() const override { return {operation_->finished && !operation_->failure ? bytes_ : 0, bytes_}; }
  void order_before(Stream& stream) override {
    stream.timeline().check();
    wait();
  }

 private:
  const Ref<Team> team_;
  const std::shared_ptr<TeamOperation> operation_;
  Size bytes_ = 0;
  bool is_started_ = false;
  bool waits_when_dropped_ = false;
};

}  // namespace mfy
