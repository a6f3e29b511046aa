#include "cluster/message.hpp"

#include <cstring>

#include "cluster/pipeline.hpp"

namespace mfy {
namespace {

/// The engine's tags fall into three ranges. Notes take the user's tag; pieces take a lane that the receiver has
/// picked, so that two messages with one tag never mix theirs.
enum Channel : std::uint8_t { offers, answers, pieces };
int engine_tag(Channel channel, int number) { return channel * Team::tag_count + number; }

struct Note {
  Size size = 0;
  std::int32_t lane = 0;  // an answer's
  std::uint16_t stages = 0;
  std::uint16_t is_inline = 0;  // an offer's: the message follows it
};

// With its note and MPI's own header, this still fits the 4 KiB that Open MPI sends through shared memory at once.
constexpr Size inline_up_to = 3968;

struct Offer {
  Note note;
  std::array<std::byte, inline_up_to> bytes;
};

/// The notes that the two ends exchange, and the pieces that follow if they fit.
class Message : public TeamOperation, protected Transport {
 public:
  bool advance() final {
    if (!engine().has_finished(their_note_, &received_)) {
      pipeline_.prepare();
      return false;
    }
    const bool fits = offer_.note.size == answer_.size;
    if (!(fits ? move_pieces() : pipeline_.give_up()) || !engine().has_finished(own_note_)) return false;
    end();
    if (fits) {
      failure = pipeline_.failure;
      moved = pipeline_.transfer();
      return true;
    }
    const int own = team_.facts().rank;
    failure.emplace(Code::size_mismatch,
                    text("rank ", sends_ ? own : envelope_.peer, " sends ", Bytes{offer_.note.size}, " with tag ",
                         envelope_.tag, " and rank ", sends_ ? envelope_.peer : own, " receives ", Bytes{answer_.size},
                         "; nothing was written. To send or receive a part, take a slice"));
    return true;
  }

  void let_go() noexcept final { pipeline_.let_go(); }

 protected:
  // Small messages come inline, and only the CPU can unpack those.
  Message(Team& team, Stream& stream, Slice slice, Envelope envelope, bool sends)
      : team_(team),
        envelope_(envelope),
        sends_(sends),
        pipeline_(team, stream, slice, {sends, !sends, slice.size > inline_up_to, envelope.forced}) {}

  Engine& engine() { return team_.engine(); }
  Note own_note() const { return {pipeline_.size(), 0, pipeline_.is_staged(), false}; }
  int piece_tag() const { return engine_tag(pieces, answer_.lane); }
  virtual void end() {}

  Team& team_;
  const Envelope envelope_;
  const bool sends_;
  Pipeline pipeline_;
  std::optional<Ticket> own_note_;
  std::optional<Ticket> their_note_;
  Size received_ = 0;
  Note answer_;
  Offer offer_;

 private:
  bool move_pieces() {
    if (sends_ && offer_.note.is_inline) return true;
    return pipeline_.advance(*this, offer_.note.stages || answer_.stages);
  }
};

class Send final : public Message {
 public:
  Send(Team& team, Stream& stream, Slice source, Envelope envelope) : Message(team, stream, source, envelope, true) {}

  void begin() override {
    team_.balance().add_send(team_.facts().rank, envelope_.peer, envelope_.tag);
    offer_.note = own_note();
    const std::byte* const bytes = pipeline_.size() <= inline_up_to ? pipeline_.readable_now() : nullptr;
    offer_.note.is_inline = bytes != nullptr;
    if (bytes) std::memcpy(offer_.bytes.data(), bytes, pipeline_.size());
    const Size length = sizeof(Note) + (bytes ? pipeline_.size() : 0);
    own_note_ = engine().send(&offer_, length, envelope_.peer, engine_tag(offers, envelope_.tag));
    their_note_ = engine().receive(&answer_, sizeof answer_, envelope_.peer, engine_tag(answers, envelope_.tag));
    pipeline_.prepare();
  }

 private:
  /// An empty piece tells the receiver that this one could not be read.
  std::optional<Ticket> carry(std::byte* data, Size bytes) override {
    return engine().send(data, data ? bytes : 0, envelope_.peer, piece_tag());
  }
  bool has_carried(std::optional<Ticket>& ticket, Size) override { return engine().has_finished(ticket); }
};

class Receive final : public Message {
 public:
  Receive(Team& team, Stream& stream, Slice destination, Envelope envelope)
      : Message(team, stream, destination, envelope, false) {}

  void begin() override {
    team_.balance().add_receive(envelope_.peer, team_.facts().rank, envelope_.tag);
    answer_ = own_note();
    answer_.lane = team_.take_lane();
    their_note_ = engine().receive(&offer_, sizeof offer_, envelope_.peer, engine_tag(offers, envelope_.tag));
    own_note_ = engine().send(&answer_, sizeof answer_, envelope_.peer, engine_tag(answers, envelope_.tag));
  }

 private:
  void end() override { team_.return_lane(answer_.lane); }

  std::optional<Ticket> carry(std::byte* data, Size bytes) override {
    if (!offer_.note.is_inline) return engine().receive(data, bytes, envelope_.peer, piece_tag());
    std::memcpy(data, offer_.bytes.data(), bytes);
    return {};
  }

  bool has_carried(std::optional<Ticket>& ticket, Size bytes) override {
    Size received = bytes;
    if (!engine().has_finished(ticket, &received)) return false;
    if (received != bytes && !pipeline_.failure) {
      pipeline_.failure.emplace(Code::driver, text("rank ", envelope_.peer, " could not read the ",
                                                   Bytes{pipeline_.size()}, " that it sends; its own error says why"));
    }
    return true;
  }
};

class ToNobody final : public TeamOperation {
  bool advance() override {
    moved = {Route::none, "there is no other rank", 0};
    return true;
  }
};

template <class Kind>
std::shared_ptr<TeamOperation> make(Team& team, Stream& stream, Slice slice, Envelope envelope) {
  check_has_messages(team);
  if (envelope.tag < 0 || envelope.tag >= Team::tag_count) {
    fail(Code::out_of_range, "the tag is ", envelope.tag, "; tags go from 0 to ", Team::tag_count - 1);
  }
  if (is_nobody(team, envelope.peer)) return std::make_shared<ToNobody>();
  if (envelope.peer < 0 || envelope.peer >= team.facts().size) {
    fail(Code::out_of_range, "there is no rank ", envelope.peer, " in a team of ", team.facts().size,
         "; for nobody, pass no_rank");
  }
  return std::make_shared<Kind>(team, stream, slice, envelope);
}

}  // namespace

void check_has_messages(Team& team) {
  team.check();
  if (team.facts().has_messages) return;
  fail(Code::unsupported, "a team on ", team.facts().name,
       " has no messages; use that engine's own calls on symmetric memory, or a team on MPI");
}

std::shared_ptr<TeamOperation> make_send(Team& team, Stream& stream, Slice source, Envelope envelope) {
  return make<Send>(team, stream, source, envelope);
}

std::shared_ptr<TeamOperation> make_receive(Team& team, Stream& stream, Slice destination, Envelope envelope) {
  return make<Receive>(team, stream, destination, envelope);
}

}  // namespace mfy
