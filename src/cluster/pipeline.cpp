#include "cluster/pipeline.hpp"

#include "buffer/allocate.hpp"
#include "device/observed.hpp"

namespace mfy {
namespace {

/// Null if the stream's work is done.
Ref<Event> event_after(Stream& stream) { return stream.timeline().idle() ? Ref<Event>() : stream.record(false); }

Strides reversed(Strides copy) {
  std::swap(copy.offset[source], copy.offset[destination]);
  for (Strides::Axis& axis : copy.axes) std::swap(axis.stride[source], axis.stride[destination]);
  return copy.ordered_by(destination);
}

}  // namespace

Transfer Pipeline::plan(const Team& team, const Payload& payload, const MessageAccess& how) {
  const Size bytes = payload.bytes();
  if (bytes == 0) return {Route::none, "no bytes had to move", 0};
  if (how.forced != Route::none && how.forced != Route::direct && how.forced != Route::staged)
    fail(Code::unsupported, "the ", name_of(how.forced), " route cannot carry a message; direct and staged can");
  Device& device = *payload.slice.allocation->device;
  const Endpoint end = Endpoint::of(device, payload.slice);
  const bool engine_reaches_device = how.takes_device_addresses &&
                                     team.facts().message_api == device.description().api && end.place.storage &&
                                     end.place.storage->address != 0;
  const bool packs = payload.packing || how.always_packs;
  if (how.forced == Route::direct && (packs || !(end.host || engine_reaches_device))) {
    fail(Code::unsupported, "the direct route cannot carry these ", Bytes{bytes}, " on ", device.description().name,
         packs ? ": they are not one after another" : ": the engine cannot address them");
  }
  if (packs) return {Route::packed, "the elements are not one after another", bytes};
  if (how.forced == Route::staged) return {Route::staged, "the options force it", bytes};
  if (end.host) return {Route::direct, "the CPU reaches the memory, so the engine does", bytes};
  if (engine_reaches_device) return {Route::direct, "the engine takes device addresses", bytes};
  return {Route::staged, "the engine cannot address this memory", bytes};
}

Pipeline::Pipeline(Team& team, Stream& stream, const Payload& payload, MessageAccess how, TeamOperation& operation)
    : team_(team), access_(how), transfer_(plan(team, payload, how)) {
  stream.timeline().check();
  if (const Slice slice = payload.slice; size() != 0) {
    check_access(slice, how.writes);
    buffer_ = BufferRef(Ref(*slice.allocation), slice.offset, slice.size);
    if (transfer_.route == Route::direct) {
      const Endpoint end = Endpoint::of(*slice.allocation->device, slice);
      direct_ = end.host ? end.host : pointer_at(end.place.storage->address + end.place.offset);
    } else {
      set_staging_aside();
    }
    if (transfer_.route == Route::packed) {
      packing_ = payload.packing.value_or(Strides{slice.size, {}, {}});
      direct_ = staging_.slice.host();
    }
    if (packing_ && how.reads) {
      const Endpoints ends = packing_ends(stream.device());
      CheckedCopy<Strides> copy(ends[source], ends[destination], *packing_);
      // A small one is to leave in this call, and the CPU's own copy gains nothing from another thread.
      if ((ends[source].host || size() <= inline_up_to) && stream.timeline().idle()) copy.timing = Timing::finished;
      carry_out(stream, copy, {});
    }
    if (is_observed()) observe(stream, operation);
    if (how.writes) packing_ ? note_write(slice, reversed(*packing_)) : note_write(slice);
    const Access access{slice.allocation, how.writes};
    stream.try_host_access({&access, 1});  // orders it after the block's previous owner
  }
  gate_ = event_after(stream);
}

void Pipeline::observe(Stream& stream, TeamOperation& operation) {
  const ListRuns runs = [this](Size most) { return packing_ ? runs_of(*packing_, source, most) : std::nullopt; };
  const MemoryAccess touch{buffer_.slice, access_.writes, false, packing_ ? &runs : nullptr};
  const char* const name = !access_.writes ? "send" : access_.reads ? "all-reduce" : "receive";
  operation.observed.emplace(stream,
                             Operation{name, Operation::Kind::other, Timing::finished, {&touch, 1}, {}, &transfer_});
}

Endpoints Pipeline::packing_ends(Device& device) const {
  return {Endpoint::of(device, buffer_.slice), Endpoint::of(device, staging_.slice)};
}

void Pipeline::set_staging_aside() {
  Device& device = team_.device();
  const Size bytes = is_staged() ? std::min(size(), depth * staged_piece) : size();
  // Not at the price of waiting for other streams' blocks.
  const MemoryStats pinned = device.allocator().stats(Memory::pinned);
  if (fits(pinned.live + pinned.pending, bytes, device.allocator().budget(Memory::pinned)->ceiling()) &&
      ignore_errors([&] { staging_ = BufferRef(allocate(device, Memory::pinned, {.bytes = bytes})); })) {
    return;
  }
  auto pages = std::make_unique<Pages>(bytes);
  const OwnerCallback owner{[](void* given) { delete static_cast<Pages*>(given); }, pages.get()};
  staging_ = BufferRef(borrow(device, Range::of(pages->data(), bytes), false, owner));
  static_cast<void>(pages.release());  // NOLINT(bugprone-unused-return-value): the owner has them now
  if (is_staged())
    transfer_.reason = "the engine cannot address this memory, and no pinned memory can be had to stage it";
}

bool Pipeline::has_happened(Ref<Event>& event) {
  if (!event) return true;
  bool ready = true;
  auto failed = failure_of([&] { ready = event->timeline->poll(event->point, Effort::poll); });
  if (failed && &event != &gate_) team_.wait_out_staging();
  if (!failure) failure = std::move(failed);
  if (ready) event = {};
  return ready;
}

/// The observers know of the operation as a whole, and not of these copies.
template <class Shape>
void Pipeline::copy_aside(bool outbound, const Endpoints& ends, const Shape& shape, Ref<Event>& done) {
  if (failure) return;
  failure = failure_of([&] {
    Stream& stream = team_.staging_stream(outbound);
    const bool is_on_cpu = packing_ && ends[destination].host && stream.timeline().idle();
    counted(stream, execute_copy(stream, ends, shape, is_on_cpu ? Timing::finished : Timing::queued));
    done = event_after(stream);
  });
  if (failure) team_.wait_out_staging();
}

void Pipeline::copy_piece(Size index, bool outbound) {
  if (!is_staged()) return;
  const Endpoint own = Endpoint::of(team_.device(), buffer_.slice.part(index * piece_, piece_bytes(index)));
  const Endpoint slot = Endpoint::of(team_.device(), slot_for(index));
  copy_aside(outbound, outbound ? Endpoints{own, slot} : Endpoints{slot, own}, Whole{}, slots_[index % depth].copied);
}

void Pipeline::fetch() {
  for (; fetched_ < std::min(piece_count(), stored_ + depth); ++fetched_) {
    if (access_.reads) copy_piece(fetched_, true);
  }
}

bool Pipeline::prepare() {
  if (!has_happened(gate_)) return false;
  if (is_staged()) fetch();
  return has_happened(slots_[0].copied);
}

const std::byte* Pipeline::fetch_now() {
  if (!prepare() && !gate_) {
    const Event& copied = *slots_[0].copied;
    ignore_errors([&] { copied.timeline->wait(copied.point); });  // the next poll reports a failure
  }
  if (!prepare() || failure) return nullptr;
  return is_staged() ? staging_.slice.host() : direct_;
}

bool Pipeline::advance(Transport& transport, bool anyone_stages) {
  if (!has_happened(gate_)) return false;
  piece_ = anyone_stages ? staged_piece : Engine::max_bytes;
  fetch();
  for (; posted_ < fetched_ && has_happened(slots_[posted_ % depth].copied); ++posted_) {
    std::byte* const data = is_staged() ? slot_for(posted_).host() : direct_ + posted_ * piece_;
    slots_[posted_ % depth].ticket = transport.carry(failure && !access_.writes ? nullptr : data, piece_bytes(posted_));
  }
  for (; carried_ < posted_ && transport.has_carried(slots_[carried_ % depth].ticket, piece_bytes(carried_));
       ++carried_) {
    if (access_.writes) copy_piece(carried_, false);
    team_.note_movement();
  }
  while (stored_ < carried_ && has_happened(slots_[stored_ % depth].copied)) ++stored_;
  if (stored_ != piece_count()) return false;
  if (packing_ && access_.writes && !std::exchange(is_unpacking_, true)) {
    const Endpoints ends = packing_ends(team_.device());
    if (!failure) failure = failure_of([&] { packing_ = reversed(*packing_); });
    copy_aside(false, {ends[destination], ends[source]}, *packing_, unpacked_);
  }
  return has_happened(unpacked_);
}

bool Pipeline::give_up() {
  return (!packing_ || has_happened(gate_)) &&
         std::ranges::all_of(slots_, [this](Slot& slot) { return has_happened(slot.copied); });
}

void Pipeline::let_go() noexcept {
  if (access_.writes && buffer_.reference && is_observed()) tell_observers(&Observer::received, buffer_.slice);
  gate_ = {};
  staging_ = {};
  buffer_ = {};
}

}  // namespace mfy
