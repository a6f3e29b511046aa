// The user's handle on an operation.
#pragma once

#include "cluster/team.hpp"

namespace mfy {

/// Waits for the operation, and reports its failure.
inline Transfer outcome_of(Team& team, const TeamOperation& operation) {
  team.wait(operation);
  if (operation.failure) throw Failure(*operation.failure);
  return operation.moved;
}

class TeamRequest : public Counted<TeamRequest> {
 public:
  TeamRequest(Team& team, std::shared_ptr<TeamOperation> operation) : team_(team), operation_(std::move(operation)) {}
  TeamRequest(const TeamRequest&) = delete;
  TeamRequest& operator=(const TeamRequest&) = delete;
  ~TeamRequest() {
    if (waits_when_dropped_) ignore_errors([this] { team_->wait(*operation_); });
  }

  /// The operation has been started, on this buffer.
  void started_on(Slice buffer) {
    // The user takes the last drop of such memory as leave to free it.
    const auto* const external = dynamic_cast<const ExternalAllocation*>(buffer.allocation);
    waits_when_dropped_ = external && external->waits_when_dropped;
  }

  Device& device() const { return team_->device(); }
  bool ready() {
    if (!team_->has_finished(*operation_)) return false;
    wait();
    return true;
  }
  Transfer wait() { return outcome_of(*team_, *operation_); }

 private:
  const Ref<Team> team_;
  const std::shared_ptr<TeamOperation> operation_;
  bool waits_when_dropped_ = false;
};

}  // namespace mfy
