// Passes a buffer through an engine piece by piece. Where the engine cannot address it, each piece is copied out to a
// ring of pinned slots, or in from it, while the engine carries others.
#pragma once

#include "cluster/team.hpp"

namespace mfy {

/// The engine's part in a pipeline.
class Transport {
 public:
  /// Starts on a piece; no ticket means that it is done. A null `data` says that the piece could not be read.
  virtual std::optional<Ticket> carry(std::byte* data, Size bytes) = 0;
  virtual bool has_carried(std::optional<Ticket>& ticket, Size bytes) = 0;

 protected:
  ~Transport() = default;
};

struct MessageAccess {
  bool reads = false;
  bool writes = false;
  bool takes_device_addresses = false;
  Route forced = Route::none;
};

/// A copy that fails does not stop it, as the other ranks would wait for ever: it sets `failure` and goes on.
class Pipeline {
 public:
  /// Both ends of a message need this one size. A card copies it at the speed of its link, and a ring of them stays in
  /// the CPU's last cache.
  static constexpr Size staged_piece = mib;

  /// Checks the buffer, and sets staging aside. The pieces come after the work queued so far on `stream`.
  Pipeline(Team& team, Stream& stream, Slice slice, MessageAccess how);

  Size size() const { return buffer_.slice.size; }
  bool is_staged() const { return static_cast<bool>(staging_.reference); }
  Transfer transfer() const { return transfer_; }
  /// The bytes, if the CPU may read them at once.
  const std::byte* readable_now() const { return gate_ ? nullptr : host_; }

  // The rest run under the team's lock.

  /// Copies ahead. Returns whether the stream is ready, and the first piece with it.
  bool prepare();
  /// `anyone_stages` is the same at both ends, and in every call. Returns whether all pieces are through.
  bool advance(Transport& transport, bool anyone_stages);
  /// In place of `advance`. Returns whether the copies that `prepare` made are over.
  bool give_up();

  /// Under no lock.
  void let_go() noexcept;

  std::optional<Failure> failure;

 private:
  static constexpr Size depth = 4;

  struct Slot {
    Ref<Event> copied;
    std::optional<Ticket> ticket;
  };

  void choose_route();
  void set_staging_aside();
  bool has_happened(Ref<Event>& event);
  Size piece_count() const { return divide_up(size(), piece_); }
  Slice piece(Size index) const;
  Slice slot_for(Size index) const { return staging_.slice.part(index % depth * piece_, piece(index).size); }
  void copy_piece(Size index, bool outbound);
  void fetch();

  Team& team_;
  const MessageAccess access_;
  BufferRef buffer_;
  BufferRef staging_;
  Ref<Event> gate_;
  std::byte* host_ = nullptr;    // where the CPU reaches the buffer, unless it is staged
  std::byte* direct_ = nullptr;  // where the engine does
  Transfer transfer_;

  Size piece_ = staged_piece;
  std::array<Slot, depth> slots_;
  // How many pieces have got that far.
  Size fetched_ = 0, posted_ = 0, carried_ = 0, stored_ = 0;
};

}  // namespace mfy
