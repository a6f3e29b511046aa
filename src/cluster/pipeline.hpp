// Passes a buffer through an engine piece by piece. Where the engine cannot address it, each piece is copied out to a
// ring of pinned slots, or in from it, while the engine carries others. A tensor that is not row-major and without gaps
// is packed whole, on its user's stream and so before their later work, and is unpacked once all of it has come.
#pragma once

#include "cluster/payload.hpp"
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
  bool always_packs = false;  // its source is about to be overwritten
};

/// A copy that fails does not stop it, as the other ranks would wait for ever: it sets `failure` and goes on.
class Pipeline {
 public:
  /// Both ends of a message need this one size. A card copies it at the speed of its link, and a ring of them stays in
  /// the CPU's last cache.
  static constexpr Size staged_piece = mib;

  /// Fails if the forced route cannot carry it.
  static Transfer plan(const Team& team, const Payload& payload, const MessageAccess& how);

  /// Checks the memory, sets staging aside, and tells the observers of `operation`. The pieces come after the work
  /// queued so far on `stream`.
  Pipeline(Team& team, Stream& stream, const Payload& payload, MessageAccess how, TeamOperation& operation);

  Size size() const { return transfer_.bytes; }
  bool is_staged() const { return transfer_.route == Route::staged; }
  Transfer transfer() const { return transfer_; }

  // The rest run under the team's lock.

  /// Copies ahead. Returns whether the stream is ready, and the first piece with it.
  bool prepare();
  /// For one that fits a piece: its bytes in host memory, or null if the stream has not got there or a copy has failed.
  /// It waits for their download.
  const std::byte* fetch_now();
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

  void set_staging_aside();
  void observe(Stream& stream, TeamOperation& operation);
  Endpoints packing_ends(Device& device) const;
  template <class Shape>
  void copy_aside(bool outbound, const Endpoints& ends, const Shape& shape, Ref<Event>& done);
  bool has_happened(Ref<Event>& event);
  Size piece_count() const { return divide_up(size(), piece_); }
  Size piece_bytes(Size index) const { return std::min(piece_, size() - index * piece_); }
  Slice slot_for(Size index) const { return staging_.slice.part(index % depth * piece_, piece_bytes(index)); }
  void copy_piece(Size index, bool outbound);
  void fetch();

  Team& team_;
  const MessageAccess access_;
  BufferRef buffer_;
  std::optional<Strides> packing_;
  BufferRef staging_;  // the slots, or the packed copy
  Ref<Event> gate_, unpacked_;
  std::byte* direct_ = nullptr;  // where the engine finds the bytes, unless they are staged
  bool is_unpacking_ = false;
  Transfer transfer_;

  Size piece_ = staged_piece;
  std::array<Slot, depth> slots_;
  // How many pieces have got that far.
  Size fetched_ = 0, posted_ = 0, carried_ = 0, stored_ = 0;
};

}  // namespace mfy
