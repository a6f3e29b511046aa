#include "diagnostics/checker/access_checks.hpp"

#include "device/stream.hpp"

namespace mfy::checker {
namespace {

// Beyond this many, the gaps between the written ranges of a buffer count as written too.
constexpr Size most_written_ranges = 16 * kib;

/// Nothing writes such memory without the checker being told.
bool is_tracked_device_memory(const MemoryAccess& touch) {
  return touch.host_range().size() == 0 && touch.slice.allocation->device->description().checks != Checks::unavailable;
}

void add_written(RangeSet& written, const Footprint& bytes) {
  if (!bytes.is_exact() || bytes.runs().size() > most_written_ranges) return written.add(bytes.hull());
  for (const Range run : bytes.runs()) written.add(run);
  if (written.range_count() > most_written_ranges) written.join_all();
}

/// A read of partly written memory is no bug unless `strict`: padding and spare capacity are copied along.
Range unwritten_in(const RangeSet& written, const Footprint& bytes, bool strict) {
  for (const Range run : bytes.runs()) {
    const Range gap = written.first_gap(run);
    if (strict ? gap.size() != 0 : gap != run) return strict ? gap : Range{};
  }
  return strict || !bytes.is_exact() ? Range{} : bytes.hull();
}

Part part_of(State& all, const MemoryAccess& touch) {
  const Slice slice = touch.slice;
  Part part{Footprint(touch), touch.writes, touch.host_range().size() != 0, {}, {}, {}, {}, {}, {}};
  const Range hull = part.bytes.hull();
  if (part.is_host) part.reach = hull;
  if (!slice.allocation) return part;
  part.shadow = all.shadow_of(*slice.allocation);
  if (slice.home() && !part.is_host) part.reach = Range::of(slice.allocation->home + hull.begin, hull.size());
  if (slice.home() && touch.writes) {
    const Size home = address_of(slice.allocation->home);
    part.republished = {part.reach.begin - home, part.reach.end - home};
  }
  if (part.reach.size() != 0) {
    part.name = name_of(slice.home() ? MemoryAccess::home_of(slice, false) : touch);
    part.place = place_of(touch, hull);
  }
  return part;
}

void check(State& all, const StreamClock& clock, bool strict, const std::string& description, const MemoryAccess& touch,
           const Part& part) {
  if (part.shadow) check_mapped(*part.shadow, [&] { return part.name; }, description);
  if (part.shadow && part.is_host && !part.shadow->mark && !is_mapped(part.reach)) {
    fail(Code::misuse, "memory was freed or unmapped while it has a handle: ", description, " finds that ", part.place,
         " are gone. Drop the handle first, or give it an owner");
  }
  const History& history = part.shadow && !part.is_host ? part.shadow->history : all.host;
  if (const Conflict race = history.find_race(clock, part.bytes, part.writes); race.earlier) {
    fail(Code::misuse, race.is_request || !clock.timeline ? "work races with a request for " : "two streams race for ",
         place_of(touch, race.bytes), ": ", description, part.writes ? " writes" : " reads", " them, and ",
         *race.earlier->operation, race.earlier->writes ? " writes" : " reads",
         race.is_request ? " them. Wait for the request first, or have the stream wait for it"
                         : " them. Record an event after the earlier one, and have the other stream wait for it");
  }
  if (part.writes || !part.shadow || !is_tracked_device_memory(touch)) return;
  if (const Range fresh = unwritten_in(part.shadow->written, part.bytes, strict); fresh.size() != 0) {
    fail(Code::misuse, "device memory is read before anything wrote it: ", description, " reads ",
         place_of(touch, fresh), ", which nothing has written since the ", touch.slice.home() ? "import" : "allocation",
         ". Fill them, or copy to them, first");
  }
}

}  // namespace

std::vector<Part> checked_parts(State& all, const StreamClock& clock, const Stream& stream, const Operation& operation,
                                const std::string& description) {
  const bool strict = stream.device().description().checks == Checks::strict;
  std::vector<Part> parts;
  for (const MemoryAccess& touch : operation.touches)
    check(all, clock, strict, description, touch, parts.emplace_back(part_of(all, touch)));
  return parts;
}

void note_written(const MemoryAccess& touch, const Part& part) {
  if (part.writes && is_tracked_device_memory(touch)) add_written(part.shadow->written, part.bytes);
}

void note_unchecked(State& all, const Operation& operation) {
  for (const MemoryAccess& touch : operation.touches) {
    Allocation* const whole = touch.slice.allocation;
    if (!whole || !touch.writes || whole->device->description().checks == Checks::unavailable) continue;
    Shadow& shadow = *all.shadow_of(*whole);
    if (!touch.at_home) shadow.written.add({touch.slice.offset, touch.slice.offset + touch.slice.size});
    shadow.published = std::vector<std::byte>();  // nobody will say when the home is in step again
  }
}

}  // namespace mfy::checker
