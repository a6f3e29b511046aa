// Teams at the edge of the C API: their handles, and the engine behind a table of callbacks.
#pragma once

#include "api/boundary.hpp"
#include "cluster/request.hpp"

namespace mfy {

inline Device& device_of(Team& team) { return team.device(); }

inline Team& from_c(mfy_team* team) { return object_of<Team>(team, "the team"); }

/// Checks the table. The engine keeps `owner`.
std::unique_ptr<Engine> engine_from_c(const mfy_engine& table, std::shared_ptr<Owner> owner);

}  // namespace mfy
