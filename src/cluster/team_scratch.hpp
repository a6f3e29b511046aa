// Which team each symmetric scratch is bound to. As with other scratch the user holds only a number; these have the top
// bit set, so the two kinds cannot be confused.
#pragma once

#include "cluster/team.hpp"

namespace mfy {

bool is_team_scratch(Size id);

/// These two are collective. The second takes the team that the scratch is bound to; `device` may be null.
void reserve_team_scratch(Size& id, Team& team, Size bytes, std::optional<Failure> objection);
void reserve_bound_scratch(Size id, const Device* device, Size bytes);

/// No allocation before the first growth, or after a release.
BufferRef team_scratch_buffer(Size id, Memory side);

/// Local: the storage stays with the team.
void unbind_scratch(Size id);
void unbind_all_scratch(const Team& team);

}  // namespace mfy
