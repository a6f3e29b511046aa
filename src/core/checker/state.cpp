#include "core/checker/state.hpp"

#include <cstring>

#include "core/checker/checker.hpp"
#include "core/stream.hpp"

namespace mfy::checker {
namespace {

// One more than the generation of the process that has a state, or zero.
constinit std::atomic<std::uint32_t> made_in{0};

}  // namespace

State& state() {
  State& own = per_process<State>();
  made_in = process_generation() + 1;
  return own;
}

State* existing_state() noexcept { return made_in == process_generation() + 1 ? &per_process<State>() : nullptr; }

void Shadow::note_published(Range offsets) noexcept {
  if (published.empty() || is_gone || !is_mapped(attached)) return;
  std::memcpy(published.data() + offsets.begin, attached.data() + offsets.begin, offsets.size());
}

Lane& State::lane_of(const Timeline& timeline) {
  Lane& lane = lanes[&timeline];
  lane.timeline = &timeline;
  return lane;
}

const std::shared_ptr<Shadow>& State::shadow_of(Allocation& allocation) {
  allocation.noted = true;
  std::shared_ptr<Shadow>& shadow = shadows[&allocation];
  if (!shadow) shadow = std::make_shared<Shadow>();
  return shadow;
}

std::string place_of(const Touch& touch, Range bytes) {
  const Size start = touch.host_range().begin;
  const Size base = start == 0 ? 0 : touch.slice.allocation ? start - touch.slice.offset : start;
  return text("bytes ", bytes.begin - base, " to ", bytes.end - base - 1, " of ",
              touch.slice.allocation ? name_of(touch)
                                     : text("the host range at ", static_cast<const void*>(pointer_at(start))));
}

std::string describe(const Stream& stream, const Operation& operation) {
  return text(describe(operation), " on ", stream.name());
}

void device_opened() {
  State& all = state();
  const std::lock_guard lock(all.mutex);
  if (all.open_devices++ == 0) all.incomplete = false;
}

void device_closed(const Description& device) noexcept {
  State& all = *existing_state();
  const std::lock_guard lock(all.mutex);
  all.untold.erase(&device);
  if (--all.open_devices != 0) return;
  // Only the streams of such devices are on record, and they have been waited for.
  for (auto& [timeline, lane] : all.lanes) lane.known = lane.last;
  all.host = {};
}

Moment moment_of(Stream& stream) noexcept {
  Moment now;
  if (State* all = existing_state()) {
    all->update([&] { now = std::make_shared<const Clock>(all->lane_of(stream.timeline()).after); });
  }
  return now;
}

Moment moment_of(const Allocation& allocation) noexcept {
  Moment now;
  if (State* all = existing_state()) {
    all->update([&] {
      const auto found = all->shadows.find(&allocation);
      if (found != all->shadows.end() && found->second) now = std::make_shared<const Clock>(found->second->used_by);
    });
  }
  return now;
}

void follow(Stream& stream, const Moment& moment, const Description& device) noexcept {
  State* const all = existing_state();
  if (!all) return;
  all->update([&] {
    Lane& lane = all->lane_of(stream.timeline());
    if (moment) lane.after.join(*moment);
    if (device.checks < Checks::on) lane.last_opaque = lane.last_unguarded = lane.advance();
  });
}

void learn(const Moment& moment) noexcept {
  if (moment) existing_state()->update([&] { moment->make_known(); });
}

void learn(const Timeline& timeline) noexcept {
  if (State* all = existing_state()) all->update([&] { all->lane_of(timeline).after.make_known(); });
}

void forget(const Allocation& allocation, bool finished) noexcept {
  State* const all = existing_state();
  if (!all) return;
  const std::lock_guard lock(all->mutex);
  const auto entry = all->shadows.extract(&allocation);
  if (!entry || !entry.mapped()) return;
  if (finished) entry.mapped()->used_by.make_known();
  // The pool sees to it that the next owner of these addresses comes after this one's work.
  if (allocation.memory == Memory::pinned && allocation.place.storage) {
    all->host.erase_within(Range::of(allocation.host, allocation.size));
  }
}

}  // namespace mfy::checker
