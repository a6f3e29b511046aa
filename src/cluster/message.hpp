// Sends and receives. The two ends first tell each other their sizes, so that a mismatch is an error at both and writes
// nothing. These notes cross on the way and the sender's carries a small message with it, so they add no round trip. An
// end whose memory is refused sends a note too, which says why.
#pragma once

#include "cluster/pipeline.hpp"

namespace mfy {

/// Numbered like its namesake in the C API.
inline constexpr int no_rank = std::numeric_limits<int>::min();

inline bool is_nobody(const Team& team, int peer) { return peer == no_rank || peer == team.facts().no_rank; }

struct Envelope {
  int peer = no_rank;
  int tag = 0;
  Route forced = Route::none;
};

/// One end of a message.
struct MessageEnd {
  bool sends = false;
  Envelope envelope{};
  Stream* stream = nullptr;
  Payload payload{};
  std::optional<Failure> refusal{};  // of its stream or its memory, which are then not looked at
};

/// Starts one end, or a send and a receive that fail together. A wrong envelope starts nothing. If memory is refused,
/// this fails too, and so will the other ranks' ends. `before_start` is given each operation, and may fail.
std::array<std::shared_ptr<TeamOperation>, 2> start_messages(
    Team& team, std::span<MessageEnd> ends,
    const std::function<void(const std::shared_ptr<TeamOperation>&)>& before_start = {});

/// Fails if the team cannot be used, or its engine has no messages.
void check_has_messages(Team& team);

}  // namespace mfy
