#include "transfer/move.hpp"

#include "base/cpu/cpu_copy.hpp"
#include "transfer/staged.hpp"

namespace mfy {
namespace {

struct Copy {
  End from;
  End to;
  Size bytes;

  Copy part(Size at, Size count) const { return {from + at, to + at, count}; }
  std::array<Access, 2> accesses() const { return {from.read(), to.write(bytes)}; }
};

void copy_directly(Stream& stream, const End& from, const End& to, Size bytes, Timing timing) {
  const std::array accesses{from.read(), to.write(bytes)};
  const auto work = [target = to.host, origin = from.host, bytes] { cpu_copy(target, origin, bytes); };
  run_on_cpu(stream, accesses, bytes, timing, work, [&] { return work; });
}

void submit(Stream& stream, const Copy& copy, Start when = Start::now) {
  stream.submit(
      copy.accesses(), [&](Queue& queue, Tick) { enqueue_copy(queue, copy.from, copy.to, copy.bytes); }, when);
}

/// Returns false, with nothing moved, if there is no slot.
bool stage(Stream& stream, const Copy& copy, bool uploads) {
  if (uploads) {
    return stage_in(stream, copy.to, copy.bytes, WithoutSlot::give_up,
                    [&](std::byte* room, Size at, Size count) { cpu_copy(room, copy.from.host + at, count); });
  }
  return stage_out(stream, copy.from, copy.bytes, WithoutSlot::give_up,
                   [&](std::byte* room, Size at, Size count) { cpu_copy(copy.to.host + at, room, count, copy.bytes); });
}

[[noreturn]] void refuse_without_slot(Stream& stream) {
  const Limits limits = stream.device().allocator().limits();
  fail(Code::over_budget, "the staged route was forced, and no staging slot can be had: staging_bytes is ",
       Bytes{limits.staging_bytes.value_or(0)}, "; raise it and pinned_bytes, or let other streams finish");
}

/// Hands the driver a copy whose host end may be left to it until the stream gets there.
void queue_for_driver(Stream& stream, const Copy& copy) {
  const End& host = copy.from.place.storage ? copy.to : copy.from;
  if (host.place.storage || !host.pinned || !host.has_seams) return submit(stream, copy);
  Device& device = stream.device();
  for (Size at = 0; at < copy.bytes;) {
    const Range rest = Range::of(host.host + at, copy.bytes - at);
    const Size count = device.pins().segment_at(*device.backend(), rest).range.size();
    submit(stream, copy.part(at, count));
    at += count;
  }
}

/// A copy whose host end is ours only during the call. Each part that is pinned, or is not, takes its own route.
Transfer move_in_segments(Stream& stream, const Copy& copy, CopyFacts facts) {
  Device& device = stream.device();
  const bool uploads = is_host(facts.from) && (facts.timing != Timing::finished || !is_host(facts.to));
  const std::byte* const host = (uploads ? copy.from : copy.to).host;
  if (uploads) stream.timeline().wait_for_writes_to(Range::of(host, copy.bytes));

  std::array<Transfer, route_count> carried{};
  Registrations lent;  // stay locked until the driver is done
  bool must_wait = uploads && facts.timing == Timing::finished;
  try {
    for (Size at = 0; at < copy.bytes; at += facts.bytes) {
      HostSegment segment = device.pins().segment_at(*device.backend(), Range::of(host + at, copy.bytes - at));
      facts.bytes = segment.range.size();
      (uploads ? facts.from : facts.to) = segment.pinned ? Side::pinned : Side::pageable;
      const Copy part = copy.part(at, facts.bytes);
      RouteChoice choice = choose_route(device.description(), facts);
      if (choice.route == Route::staged && !stage(stream, part, uploads)) {
        if (facts.forced == Route::staged && at == 0) refuse_without_slot(stream);
        choice = {part.from.host && part.to.host ? Route::direct : Route::driver, "no staging slot can be had"};
      }
      if (choice.route == Route::direct) copy_directly(stream, part.from, part.to, part.bytes, Timing::finished);
      if (choice.route == Route::driver) {
        if (segment.keep) lent.push_back(std::move(segment.keep));
        must_wait = true;  // first: a submission that fails may have queued a part
        submit(stream, part, Start::at_the_wait);
      }
      Transfer& total = carried.at(static_cast<Size>(choice.route));
      total = {choice.route, choice.reason, total.bytes + facts.bytes};
    }
  } catch (...) {
    if (must_wait) stream.timeline().wait_ignoring_errors(stream.timeline().submitted());
    throw;
  }
  if (must_wait) stream.timeline().drain();
  const Transfer most = *std::ranges::max_element(carried, {}, &Transfer::bytes);
  return {most.route, most.reason, copy.bytes};
}

/// Between memory that the stream's device can name and memory beyond it, neither of which the CPU reaches.
Transfer relay(Stream& stream, const Copy& copy, Route forced) {
  if (forced != Route::none && forced != Route::staged) {
    fail(Code::unsupported, "the ", name_of(forced),
         " route cannot carry this copy: ", copy.from.allocation->device->description().name, " and ",
         copy.to.allocation->device->description().name, " do not reach each other's memory");
  }
  const bool fetches = copy.from.needs_other_device(stream.device());
  on_owning_device(stream, fetches ? copy.from : copy.to, [&](Stream& other) {
    if (fetches) {
      stage_in(stream, copy.to, copy.bytes, WithoutSlot::go_on, [&](std::byte* room, Size at, Size count) {
        move_bytes(other, copy.from + at, End::of_room(room), count, Timing::finished);
      });
    } else {
      stage_out(stream, copy.from, copy.bytes, WithoutSlot::go_on, [&](std::byte* room, Size at, Size count) {
        move_bytes(other, End::of_room(room), copy.to + at, count, Timing::source_read);
      });
    }
  });
  return {Route::staged, "the two devices do not reach each other's memory", copy.bytes};
}

Transfer move_across_devices(Stream& stream, Copy copy, bool source_is_beyond, Route forced) {
  End& near = source_is_beyond ? copy.to : copy.from;
  if (!near.host && !near.needs_other_device(stream.device())) return relay(stream, copy, forced);
  // The far end's device does it all, and to that device the near end is pageable memory if the CPU reaches it.
  stream.wait_for_host_access(copy.accesses());
  if (near.host) near = End::of_room(near.host);
  Transfer moved;
  on_owning_device(stream, source_is_beyond ? copy.from : copy.to, [&](Stream& other) {
    moved = move_bytes(other, copy.from, copy.to, copy.bytes, Timing::finished, forced);
  });
  return moved;
}

}  // namespace

Transfer move_bytes(Stream& stream, const End& from, const End& to, Size bytes, Timing timing, Route forced) {
  Device& device = stream.device();
  if (const bool source_is_beyond = from.needs_other_device(device);
      source_is_beyond || to.needs_other_device(device)) {
    return move_across_devices(stream, {from, to, bytes}, source_is_beyond, forced);
  }
  const Description& description = device.description();
  CopyFacts facts{from.side(), to.side(), bytes, timing, !stream.timeline().idle(), forced};
  const RouteChoice choice = choose_route(description, facts);
  const bool has_pageable_end = facts.from == Side::pageable || facts.to == Side::pageable;
  if (choice.route == Route::direct) {
    copy_directly(stream, from, to, bytes, timing);
  } else if (!is_host(facts.from) && !is_host(facts.to)) {
    submit(stream, {from, to, bytes});
    if (timing != Timing::queued) stream.timeline().drain();
  } else if (choice.route == Route::driver && timing == Timing::queued &&
             (description.queues_pageable || !has_pageable_end)) {
    queue_for_driver(stream, {from, to, bytes});
  } else {
    if (timing == Timing::queued) {
      // The CPU must touch a Buffer in mid-stream, so the caller waits until the stream is there.
      stream.wait_for_host_access(Copy{from, to, bytes}.accesses());
      facts.timing = is_host(facts.from) ? Timing::source_read : Timing::finished;
      facts.stream_busy = false;
    }
    return move_in_segments(stream, {from, to, bytes}, facts);
  }
  return {choice.route, choice.reason, bytes};
}

}  // namespace mfy
