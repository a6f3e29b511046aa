// Sends and receives. The two ends first tell each other their sizes, so that a mismatch is an error at both and writes
// nothing. These notes cross on the way and the sender's carries a small message with it, so they add no round trip.
#pragma once

#include "cluster/team.hpp"

namespace mfy {

/// Numbered like its namesake in the C API.
inline constexpr int no_rank = std::numeric_limits<int>::min();

inline bool is_nobody(const Team& team, int peer) { return peer == no_rank || peer == team.facts().no_rank; }

struct Envelope {
  int peer = no_rank;
  int tag = 0;
  Route forced = Route::none;
};

/// Each checks its arguments, and gives an operation for Team::start_messages.
std::shared_ptr<TeamOperation> make_send(Team& team, Stream& stream, Slice source, Envelope envelope);
std::shared_ptr<TeamOperation> make_receive(Team& team, Stream& stream, Slice destination, Envelope envelope);

/// Fails if the team cannot be used, or its engine has no messages.
void check_has_messages(Team& team);

}  // namespace mfy
