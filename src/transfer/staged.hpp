// The staged route: bytes pass between the CPU and a contiguous end in steps, through the ring.
#pragma once

#include "transfer/end.hpp"
#include "transfer/ring.hpp"

namespace mfy {

/// What to do if the first step finds no staging slot.
enum class WithoutSlot {
  give_up,  // return false, with nothing moved
  go_on,    // through pageable memory, waiting at each step
};

/// `produce(room, offset, count)` writes those bytes of the source. Returns when the last step is queued.
template <class Produce>
bool stage_in(Stream& stream, const End& to, Size bytes, WithoutSlot fallback, Produce&& produce) {
  Ring ring(stream);
  const Size step = Ring::step_for(bytes);
  for (Size at = 0; at < bytes;) {
    Room room = ring.take(std::min(step, bytes - at));
    if (at == 0 && !room.is_slot() && fallback == WithoutSlot::give_up) return false;
    produce(room.data(), at, room.size());
    const Access access = (to + at).write(room.size());
    stream.submit({&access, 1}, [&](Queue& queue, Tick tick) {
      room.used_by(tick);
      enqueue_copy(queue, End::of_room(room.data()), to + at, room.size());
    });
    at += room.size();
  }
  return true;
}

/// `consume(room, offset, count)` takes those bytes of the source, in order. Returns when it has had them all.
template <class Consume>
bool stage_out(Stream& stream, const End& from, Size bytes, WithoutSlot fallback, Consume&& consume) {
  Ring ring(stream);
  const Size step = Ring::step_for(bytes);
  const Access access = from.read();
  for (Size at = 0; at < bytes;) {
    Room room = ring.take(std::min(step, bytes - at));
    if (at == 0 && !room.is_slot() && fallback == WithoutSlot::give_up) return false;
    const Size count = room.size();
    stream.submit({&access, 1}, [&](Queue& queue, Tick tick) {
      room.used_by(tick);
      enqueue_copy(queue, from + at, End::of_room(room.data()), count);
    });
    ring.when_written(std::move(room), [&consume, at, count](std::byte* data) { consume(data, at, count); });
    at += count;
  }
  ring.finish();
  return true;
}

}  // namespace mfy
