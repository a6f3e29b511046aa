#include "transfer/scattered_move.hpp"

#include "base/cpu/cpu_scatter.hpp"
#include "transfer/move.hpp"

namespace mfy {
namespace {

std::optional<Piece> as_one_piece(const Strides& strides) {
  const Strides ordered = strides.axes.empty() ? strides : strides.ordered_by(destination);
  return ordered.axes.empty() ? std::optional(Piece{ordered.offset, ordered.run}) : std::nullopt;
}

std::optional<Piece> as_one_piece(const Pieces& pieces) {
  return pieces.size() == 1 ? std::optional(pieces.front()) : std::nullopt;
}

template <class Shape>
Transfer move_across_devices(Stream& stream, Spans ends, const Shape& shape, Role far, Route forced) {
  End& near = ends[other_than(far)].end;
  stream.wait_for_host_access(accesses_of(ends));
  Transfer moved;
  if (near.host || near.needs_other_device(stream.device())) {
    // The far end's device does it all, and to that device the near end is pageable memory if the CPU reaches it.
    if (near.host) near = End::of_room(near.host);
    on_owning_device(stream, ends[far].end,
                     [&](Stream& other) { moved = move_scattered(other, ends, shape, Timing::finished, forced); });
    return moved;
  }
  if (forced != Route::none && forced != Route::packed) {
    refuse_route(stream.device().description(), forced, "the two devices do not reach each other's memory");
  }
  const Pages pages(largest_step);
  const Span between{End::of_room(pages.data()), largest_step};
  on_owning_device(stream, ends[far].end, [&](Stream& other) {
    for_each_relay(shape, [&](const Shape& into, const Shape& out_of) {
      move_scattered(far == source ? other : stream, {ends[source], between}, into, Timing::finished, Route::none);
      move_scattered(far == source ? stream : other, {between, ends[destination]}, out_of, Timing::source_read,
                     Route::none);
    });
  });
  return {Route::packed, "the two devices do not reach each other's memory", load_of(shape).bytes};
}

/// Asked only where the answer changes the route.
bool is_in_one_registration(Device& device, const Span& side) {
  if (side.end.place.storage || !device.description().stages()) return false;
  const HostSegment first = device.pins().segment_at(*device.backend(), side.host_range());
  return first.pinned && first.range.size() == side.bytes;
}

/// Waits until the CPU, or a driver that reads during its call, may touch the host end.
void clear_host_end(Stream& stream, const Spans& ends, Timing timing) {
  if (timing == Timing::queued) return stream.wait_for_host_access(accesses_of(ends));
  if (host_role(ends) == source) stream.timeline().wait_for_writes_to(ends[source].host_range());
}

template <class Shape>
void move_by_driver(Stream& stream, const Spans& ends, const Shape& shape, Timing timing) {
  Device& device = stream.device();
  const Span& host = ends[host_role(ends)];
  if (host.end.place.storage ||
      (timing == Timing::queued && (host.end.pinned || device.description().queues_pageable))) {
    return hand_to_driver(stream, ends, shape);
  }
  Registrations lent;  // stay locked until the driver is done
  for (Range rest = host.host_range(); rest.size() != 0;) {
    HostSegment segment = device.pins().segment_at(*device.backend(), rest);
    if (segment.keep) lent.push_back(std::move(segment.keep));
    rest.begin = segment.range.end;
  }
  clear_host_end(stream, ends, timing);
  stream.timeline().waiting_on_failure([&] { hand_to_driver(stream, ends, shape); });
  stream.timeline().drain();
}

/// Returns false, with nothing moved, if the method lacks its kernels or its workspace.
template <class Shape>
bool move_packed(Stream& stream, const Spans& ends, const Shape& shape, Timing timing, Method method) {
  if (method == Method::kernel) return run_kernel(stream, ends, shape);
  if constexpr (std::is_same_v<Shape, Strides>) {
    if (method == Method::pack_on_device) return pack_on_device(stream, ends, shape);
  }
  clear_host_end(stream, ends, timing);
  return pack_on_host(stream, ends, shape);
}

template <class Shape>
Transfer move_any(Stream& stream, const Spans& ends, const Shape& shape, Timing timing, Route forced) {
  const End& from = ends[source].end;
  const End& to = ends[destination].end;
  if (const auto piece = forced == Route::packed ? std::nullopt : as_one_piece(shape)) {
    return move_bytes(stream, from + piece->offset[source], to + piece->offset[destination], piece->bytes, timing,
                      forced);
  }
  Device& device = stream.device();
  for (const Role role : {source, destination}) {
    if (ends[role].end.needs_other_device(device)) return move_across_devices(stream, ends, shape, role, forced);
  }

  const DriverLoad load = load_of(shape);
  const bool is_busy = !stream.try_host_access(accesses_of(ends));
  ScatteredFacts facts{{from.side(), to.side(), load.bytes, timing, is_busy, forced}, load};
  if (const Role host = host_role(ends); ends[host].end.pinned) {
    if constexpr (std::is_same_v<Shape, Strides>)
      facts.host_side_is_light = side_is_light(device.description(), shape, host);
    facts.kernels_reach_host = kernels_reach(device, ends[host]);
  }
  facts.range_is_pinned = timing != Timing::queued && is_in_one_registration(device, ends[host_role(ends)]);
  MethodChoice choice = choose_method(device.description(), facts);
  if (choice.method == Method::direct) {
    run_on_cpu(
        stream, accesses_of(ends), load.bytes, timing, [&] { cpu_copy(to.host, from.host, shape); },
        [&] { return [target = to.host, origin = from.host, shape] { cpu_copy(target, origin, shape); }; });
    return {Route::direct, choice.reason, load.bytes};
  }
  if (choice.method != Method::driver && !move_packed(stream, ends, shape, timing, choice.method)) {
    choice = {Method::driver, "no workspace or kernel for packing can be had"};
  }
  if (choice.method == Method::driver) move_by_driver(stream, ends, shape, timing);
  if (timing == Timing::finished) stream.timeline().drain();
  return {route_of(choice.method), choice.reason, load.bytes};
}

/// Nothing waits for borrowed memory when it is dropped, so a call that fails half way does.
template <class Shape>
Transfer move_whole(Stream& stream, const Spans& ends, const Shape& shape, Timing timing, Route forced) {
  const auto is_borrowed = [](const Span& side) {
    return side.end.allocation && side.end.allocation->memory == Memory::borrowed;
  };
  const auto move = [&] { return move_any(stream, ends, shape, timing, forced); };
  return std::ranges::any_of(ends, is_borrowed) ? stream.timeline().waiting_on_failure(move) : move();
}

}  // namespace

Transfer move_scattered(Stream& stream, const Spans& ends, const Strides& strides, Timing timing, Route forced) {
  return move_whole(stream, ends, strides, timing, forced);
}

Transfer move_scattered(Stream& stream, const Spans& ends, const Pieces& pieces, Timing timing, Route forced) {
  return move_whole(stream, ends, pieces, timing, forced);
}

}  // namespace mfy
