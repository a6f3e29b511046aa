#include "diagnostics/checker/in_flight.hpp"

namespace mfy::checker {
namespace {

// Each takes a node of a map.
constexpr Size most_runs_poisoned = 256 * kib;

}  // namespace

Size digest_of(const Footprint& host_memory) {
  Size digest = 0;
  for (const Range run : host_memory.runs()) {
    digest =
        digest * 0x9E3779B97F4A7C15 + std::hash<std::string_view>()({reinterpret_cast<char*>(run.data()), run.size()});
  }
  return digest;
}

InFlightOperation::~InFlightOperation() {
  State& all = *existing_state();
  const std::lock_guard lock(all.mutex);
  leave(all);
  // Its stream has failed. Other streams may need the old bytes, and the memory may soon be freed.
  if (!started_ && poisoned_.size() != 0) all.poisoned.unpoison(poisoned_);
}

void InFlightOperation::begin(State& all) {
  if (host_function_) {
    all.poisoned.unpoison(HostWrites::anywhere);
    host_function_->make_known();
  }
  for (const Part& part : parts_) {
    if (cancelled_ || part.reach.size() == 0) continue;
    if (part.shadow) check_mapped(*part.shadow, [&] { return part.name; }, *operation_);
    if (!is_mapped(part.reach)) {
      fail(Code::misuse, "memory was freed or unmapped under queued work: ", *operation_, " finds that ", part.place,
           " are gone. Wait for the stream first, or give the buffer an owner");
    }
  }
  for (const Part& part : parts_) {
    if (part.reach.size() != 0) all.poisoned.unpoison(part.reach);
  }
  for (const Part& part : parts_) {
    if (cancelled_ || all.incomplete || !part.digest || digest_of(part.bytes) == *part.digest) continue;
    fail(Code::misuse, "host memory changed while a queued copy reads it: the host wrote within ", part.place,
         " after ", *operation_, " was queued, and before it ran. Wait for the stream, or for an event, first");
  }
  started_ = true;
  next_running_ = std::exchange(all.running, this);
}

void InFlightOperation::end(State& all) noexcept {
  for (const Part& part : parts_) {
    if (part.republished.size() == 0) continue;
    if (!started_) all.poisoned.unpoison(part.reach);
    part.shadow->note_published(part.republished);
  }
  leave(all);
}

void InFlightOperation::leave(State& all) noexcept {
  InFlightOperation** link = &all.running;
  while (*link && *link != this) link = &(*link)->next_running_;
  if (*link) *link = next_running_;
}

bool InFlightOperation::reaches(Range range) const {
  return host_function_ || std::ranges::any_of(parts_, [=](const Part& part) { return part.reach.touches(range); });
}

void InFlightOperation::poison(State& all, const Part& destination) {
  if (started_ || destination.bytes.runs().size() > most_runs_poisoned) return;
  for (const InFlightOperation* other = all.running; other; other = other->next_running_) {
    if (other->reaches(destination.reach)) return;
  }
  poisoned_ = destination.reach;
  for (const Range run : destination.bytes.runs()) all.poisoned.poison(run);
}

bool InFlightOperation::is_being_written(const State& all, Range range) {
  for (const InFlightOperation* operation = all.running; operation; operation = operation->next_running_) {
    for (const Part& part : operation->parts_) {
      if (part.is_host && part.writes && part.reach.touches(range)) return true;
    }
  }
  return false;
}

}  // namespace mfy::checker
