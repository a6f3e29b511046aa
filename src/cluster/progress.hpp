// How a team's operations advance while nobody calls it: inside every wait of the thread that has started them, and on
// the progress thread if the engine takes calls from there.
#pragma once

namespace mfy {

class Team;

/// For as long as it lives.
void enlist(Team& team);
void delist(Team& team) noexcept;

/// Until the calling thread has no operations left, on any team.
void advance_in_waits() noexcept;
/// Until no such team has any. Fails if the thread cannot be started.
void advance_on_progress_thread();

}  // namespace mfy
