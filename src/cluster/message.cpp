#include "cluster/message.hpp"

#include <cstring>

namespace mfy {
namespace {

struct Note {
  Size size = 0;
  std::int32_t lane = 0;  // an answer's
  std::uint8_t stages = 0;
  std::uint8_t is_inline = 0;  // an offer's: the message follows it
  std::uint16_t refusal = 0;   // a Code; why follows it
};

constexpr Size longest_reason = 240;

struct Answer {
  Note note;
  std::array<char, longest_reason> reason;
};

/// The notes that the two ends exchange, and the pieces that follow if they fit.
class Message : public TeamOperation, protected Transport {
 public:
  Message(Team& team, const MessageEnd& own, bool always_packs)
      : team_(team), envelope_(own.envelope), sends_(own.sends) {
    if (own.refusal) {
      failure = own.refusal;
    } else {
      pipeline_.emplace(team, *own.stream, own.payload, access_for(own, always_packs), *this);
    }
  }

  /// Small messages come inline, and only the CPU can unpack those.
  static MessageAccess access_for(const MessageEnd& own, bool always_packs) {
    return {own.sends, !own.sends, own.payload.bytes() > inline_up_to, own.envelope.forced, always_packs};
  }

  bool advance() final {
    if (their_note_) {
      if (!engine().has_finished(their_note_, &received_)) {
        if (pipeline_) pipeline_->prepare();
        return false;
      }
      if (!sends_) std::memcpy(&offer_, offer_memory_->data(), sizeof offer_);
    }
    const bool fits = offer_.size == answer_.note.size && (offer_.refusal | answer_.note.refusal) == 0;
    if (pipeline_ && !(fits ? move_pieces(*pipeline_) : pipeline_->give_up())) return false;
    if (!engine().has_finished(own_note_)) return false;
    if (fits && pipeline_) {
      failure = pipeline_->failure;
      moved = pipeline_->transfer();
    } else if (!failure) {
      failure = failure_of([this] { explain_misfit(); });
    }
    if (!sends_) team_.return_lane(answer_.note.lane);
    team_.return_note_memory(std::move(offer_memory_));
    return true;
  }

  void let_go() noexcept final {
    if (pipeline_) pipeline_->let_go();
  }

  /// Whether this is the other end of a message of that rank's to itself.
  bool meets(const MessageEnd& own) const {
    return envelope_.peer == own.envelope.peer && envelope_.tag == own.envelope.tag && sends_ != own.sends;
  }

 protected:
  Engine& engine() { return team_.engine(); }
  int piece_tag() const { return engine_tag(pieces, answer_.note.lane); }
  std::byte* after_offer() const { return offer_memory_->data() + sizeof(Note); }

  /// Returns how much it has written to `reason`.
  Size fill_in(Note& note, void* reason) const {
    if (pipeline_) note = {pipeline_->size(), 0, pipeline_->is_staged()};
    if (!failure) return 0;
    note.refusal = static_cast<std::uint16_t>(failure->code());
    return std::string_view(failure->what()).copy(static_cast<char*>(reason), longest_reason);
  }

  Team& team_;
  const Envelope envelope_;
  const bool sends_;
  std::optional<Pipeline> pipeline_;  // none if it was refused
  std::optional<Ticket> own_note_;
  std::optional<Ticket> their_note_;
  Note offer_;
  NoteMemory offer_memory_;  // the offer as it travels, and what follows it
  Answer answer_;

 private:
  bool move_pieces(Pipeline& pipeline) {
    return (sends_ && offer_.is_inline) || pipeline.advance(*this, offer_.stages || answer_.note.stages);
  }

  [[noreturn]] void explain_misfit() const {
    if (const std::uint16_t code = sends_ ? answer_.note.refusal : offer_.refusal) {
      const char* const reason = sends_ ? answer_.reason.data() : reinterpret_cast<const char*>(after_offer());
      fail(static_cast<Code>(code), "rank ", envelope_.peer, " could not ", sends_ ? "receive" : "send",
           " the message with tag ", envelope_.tag, ": ", std::string_view(reason, received_ - sizeof(Note)));
    }
    const int own = team_.facts().rank;
    fail(Code::size_mismatch, "rank ", sends_ ? own : envelope_.peer, " sends ", Bytes{offer_.size}, " with tag ",
         envelope_.tag, " and rank ", sends_ ? envelope_.peer : own, " receives ", Bytes{answer_.note.size},
         "; nothing was written. To send or receive a part, take a slice");
  }

  Size received_ = 0;
};

class Send final : public Message {
 public:
  using Message::Message;

  void begin() override {
    team_.balance().add_send(team_.facts().rank, envelope_.peer, envelope_.tag);
    offer_memory_ = team_.take_note_memory();
    Size length = fill_in(offer_, after_offer());
    if (const std::byte* const bytes = pipeline_ && offer_.size <= inline_up_to ? pipeline_->fetch_now() : nullptr) {
      offer_.is_inline = 1;
      length = offer_.size;
      std::memcpy(after_offer(), bytes, length);
    }
    std::memcpy(offer_memory_->data(), &offer_, sizeof offer_);
    own_note_ =
        engine().send(offer_memory_->data(), sizeof offer_ + length, envelope_.peer, engine_tag(offers, envelope_.tag));
    their_note_ = engine().receive(&answer_, sizeof answer_, envelope_.peer, engine_tag(answers, envelope_.tag));
    if (pipeline_ && !offer_.is_inline) pipeline_->prepare();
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
  using Message::Message;

  void begin() override {
    team_.balance().add_receive(envelope_.peer, team_.facts().rank, envelope_.tag);
    offer_memory_ = team_.take_note_memory();
    const Size length = sizeof(Note) + fill_in(answer_.note, answer_.reason.data());
    answer_.note.lane = team_.take_lane();
    own_note_ = engine().send(&answer_, length, envelope_.peer, engine_tag(answers, envelope_.tag));
    their_note_ = engine().receive(offer_memory_->data(), offer_memory_->size(), envelope_.peer,
                                   engine_tag(offers, envelope_.tag));
  }

 private:
  std::optional<Ticket> carry(std::byte* data, Size bytes) override {
    if (!offer_.is_inline) return engine().receive(data, bytes, envelope_.peer, piece_tag());
    std::memcpy(data, after_offer(), bytes);
    return {};
  }

  bool has_carried(std::optional<Ticket>& ticket, Size bytes) override {
    Size received = bytes;
    if (!engine().has_finished(ticket, &received)) return false;
    if (received != bytes && pipeline_ && !pipeline_->failure) {
      pipeline_->failure.emplace(Code::driver, text("rank ", envelope_.peer, " could not read the ", Bytes{offer_.size},
                                                    " that it sends; its own error says why"));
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

void check_envelope(const Team& team, const Envelope& envelope) {
  if (envelope.tag < 0 || envelope.tag >= tag_count)
    fail(Code::out_of_range, "the tag is ", envelope.tag, "; tags go from 0 to ", tag_count - 1);
  if (!is_nobody(team, envelope.peer) && (envelope.peer < 0 || envelope.peer >= team.facts().size)) {
    fail(Code::out_of_range, "there is no rank ", envelope.peer, " in a team of ", team.facts().size,
         "; for nobody, pass no_rank");
  }
}

/// Whether the send of an exchange must be packed, since its elements may lie among those that are received.
bool needs_packing(const Team& team, const MessageEnd& send, const MessageEnd& receive) {
  const auto location = [&](const MessageEnd& end) {
    return Endpoint::of(team.device(), end.payload.slice).location();
  };
  if (is_nobody(team, send.envelope.peer) || is_nobody(team, receive.envelope.peer) || send.payload.bytes() == 0 ||
      receive.payload.bytes() == 0 || !shift_between(location(send), location(receive))) {
    return false;
  }
  if (send.payload.packing || receive.payload.packing) return true;
  fail(Code::overlap, "the source and the destination of the exchange overlap; receive into another buffer");
}

/// Whether a refused end has another to tell. A rank knows that of its messages to itself.
bool is_awaited(Team& team, const MessageEnd& end) {
  if (end.envelope.peer != team.facts().rank) return true;
  return std::ranges::any_of(team.unfinished_operations(), [&](const auto& operation) {
    const auto* const message = dynamic_cast<const Message*>(operation.get());
    return message && message->meets(end);
  });
}

std::shared_ptr<TeamOperation> operation_for(Team& team, const MessageEnd& end, bool packs) {
  if (is_nobody(team, end.envelope.peer)) return std::make_shared<ToNobody>();
  if (end.sends) return std::make_shared<Send>(team, end, packs);
  return std::make_shared<Receive>(team, end, false);
}

}  // namespace

void check_has_messages(Team& team) {
  team.check();
  if (team.facts().has_messages) return;
  fail(Code::unsupported, "a team on ", team.facts().name,
       " has no messages; use that engine's own calls on symmetric memory, or a team on MPI");
}

std::array<std::shared_ptr<TeamOperation>, 2> start_messages(
    Team& team, std::span<MessageEnd> ends,
    const std::function<void(const std::shared_ptr<TeamOperation>&)>& before_start) {
  if (!team.facts().has_messages) check_has_messages(team);
  std::optional<Failure> refusal;
  for (const MessageEnd& end : ends) {
    check_envelope(team, end.envelope);
    if (!refusal) refusal = end.refusal;
    if (!refusal && end.envelope.forced != Route::none && !is_nobody(team, end.envelope.peer))
      Pipeline::plan(team, end.payload, Message::access_for(end, false));
  }
  std::array<std::shared_ptr<TeamOperation>, 2> made;
  const auto make_all = [&] {
    const bool packs = ends.size() == 2 && needs_packing(team, ends[0], ends[1]);
    for (Size i = 0; i < ends.size(); ++i) made[i] = operation_for(team, ends[i], packs);
    if (before_start) before_start(made[0]);
  };
  if (!refusal) refusal = failure_of(make_all);
  if (!refusal) {
    team.start_messages(std::span(made).first(ends.size()));
    return made;
  }
  Size count = 0;
  made = {};
  for (MessageEnd& end : ends) {
    end.refusal = refusal;
    if (is_awaited(team, end)) made[count++] = operation_for(team, end, false);
  }
  team.start_messages(std::span(made).first(count));
  team.leave_to_advance();
  throw Failure(*refusal);
}

}  // namespace mfy
