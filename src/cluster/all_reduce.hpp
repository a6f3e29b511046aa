// Reductions over all ranks, in place.
#pragma once

#include "cluster/payload.hpp"
#include "cluster/team.hpp"

namespace mfy {

struct Reducing {
  Stream* stream = nullptr;
  Payload values;
  DType type;
  Reduction reduction = Reduction::sum;
  Route forced = Route::none;
};

/// An operation for Team::start_collective. Whatever is wrong with one rank's arguments fails it on all, and so does an
/// `objection`, beside which `what` is not looked at.
std::shared_ptr<TeamOperation> make_all_reduce(Team& team, const Reducing& what, std::optional<Failure> objection);

/// The same from start to end.
Transfer all_reduce(Team& team, const Reducing& what, std::optional<Failure> objection);

}  // namespace mfy
