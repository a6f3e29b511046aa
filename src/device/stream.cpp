#include "device/stream.hpp"

#include <thread>

#include "device/deferred.hpp"
#include "device/observed.hpp"

namespace mfy {
namespace {

/// `wait` returns whether all the stream's work is done.
bool observe_sync(Stream& stream, const std::function<bool()>& wait) {
  const Snapshot before = snapshot_of(stream.timeline());
  bool done = false;
  observed(stream, {"sync", Operation::Kind::sync, Timing::finished, {}}, [&] { done = wait(); });
  if (!done) return false;
  tell_observers(&Observer::completed, before);
  tell_observers(&Observer::synchronised, stream.device());
  return true;
}

}  // namespace

bool Event::ready() {
  const bool done = timeline->poll(point, Effort::poll);
  if (done && snapshot) tell_observers(&Observer::completed, snapshot);
  return done;
}

void Event::wait() {
  timeline->wait(point);
  if (snapshot) tell_observers(&Observer::completed, snapshot);
}

bool Event::wait_for(std::chrono::nanoseconds timeout) {
  // No driver has a wait with a timeout. Real devices have been given their work already; sim runs it now.
  const Effort effort = timeout.count() > 0 ? Effort::push : Effort::poll;
  if (!poll_until([&] { return timeline->poll(point, effort); }, deadline_after(timeout))) return false;
  if (snapshot) tell_observers(&Observer::completed, snapshot);
  return true;
}

std::chrono::nanoseconds Event::since(Event& start) {
  if (!timed || !start.timed) fail(Code::invalid_argument, "elapsed time needs two events that were recorded as timed");
  if (device.get() != start.device.get()) {
    fail(Code::invalid_argument, "elapsed time needs two events of one device, not of ",
         start.device->description().name, " and ", device->description().name);
  }
  for (Event* event : {&start, this}) {
    event->wait();
    event->point.fence->wait_for_time();
  }
  return point.fence->since(*start.point.fence);
}

Ref<Stream> Stream::create(Device& device, std::shared_ptr<Queue> adopted) {
  auto stream = Ref<Stream>::adopt(new Stream(device, std::move(adopted)));
  stream->number_ = ++device.streams_created;
  return stream;
}

Stream::Stream(Device& device, std::shared_ptr<Queue> adopted)
    : device_(device), timeline_(device.open_timeline(std::move(adopted))), counts_(device.next_route_counts()) {}

Stream::~Stream() {
  abandoned.wait_at_last_drop();
  if (owner_) owner_->uses.of(timeline_).last = timeline_.tick_after_native_work(Tick::never);
  // The user cannot wait for a failed stream, and its timeline forgets the failure when it is used again.
  if (timeline_.failure.failed()) tell_observers(&Observer::drained, timeline_);
  device_->close_timeline(timeline_);
}

std::string Stream::name() const {
  return text(number_ == 0 ? "memferry's own stream" : text("stream ", number_), " of ", device_->description().name);
}

Track& Stream::track() { return number_ == 0 ? device_->traced.own_streams : track_; }

void Stream::set_owner(std::shared_ptr<Owner> owner) {
  owner_ = ExternalAllocation::create(*device_, Allocation::Kind::keeper, 0);
  owner_->owners.push_back(std::move(owner));
}

bool Stream::is_exclusive(const Access& access) const {
  return access.allocation && access.allocation->device == device_.get() &&
         !Slice::of(*access.allocation).is_host_memory();
}

void Stream::order_after_other_streams(Accesses accesses) {
  for (const Access& access : accesses) {
    if (is_exclusive(access)) access.allocation->order_after_other_streams(timeline_, access.writes);
  }
}

void Stream::forget_other_streams(Accesses accesses) {
  for (const Access& access : accesses) {
    if (access.writes && is_exclusive(access)) access.allocation->forget_uses_before(timeline_);
  }
}

void Stream::record_use(Accesses accesses, Tick tick) {
  for (const Access& access : accesses) {
    if (access.allocation) access.allocation->record_use(timeline_, tick, access.writes, access.native);
    if (access.host_written.size() != 0) timeline_.note_host_write(access.host_written, tick);
  }
}

Ref<Event> Stream::record(bool timed) {
  auto event = Ref<Event>::adopt(new Event(*device_, timeline_));
  event->timed = timed;
  if (is_observed()) event->snapshot = snapshot_of(timeline_);
  event->point = timeline_.record(timed, event->host_writes);
  return event;
}

void Stream::wait(Event& event) {
  timeline_.wait_event(*event.timeline, event.point, event.host_writes);
  if (is_observed()) tell_observers(&Observer::ordered_after, timeline_, event.snapshot, event.device->description());
}

void Stream::wait(Allocation& allocation, bool writes) {
  timeline_.check();
  Snapshot before;
  if (is_observed()) tell_observers(&Observer::snapshot_uses, allocation, writes, before);
  HostWrites written;
  if (allocation.home || Slice::of(allocation).is_host_memory()) written.add(HostWrites::anywhere, Tick{1}, Tick::none);
  for (const auto& [other, last, last_write] : allocation.work_before(writes)) {
    timeline_.wait_for_reuse(*other, last);
    TickFence point = other->fence_for(last_write);
    point.tick = last_write;  // what fails after that is no concern of this stream
    point.fence ? timeline_.wait_event(*other, point, written) : other->failure.check_result_of(last_write);
  }
  if (before) tell_observers(&Observer::ordered_after, timeline_, before, allocation.device->description());
}

template <class Wait>
bool Stream::with_abandoned_work(Clock::time_point deadline, const Wait& wait) {
  try {
    if (!wait()) return false;
  } catch (const Failure& failure) {
    if (timeline_.failure.failed()) abandoned.wait_after(failure, deadline);
    throw;
  }
  if (!abandoned.wait_until(deadline)) return false;
  device_->collect();
  return true;
}

void Stream::sync() {
  const auto drain = [this] {
    return with_abandoned_work(no_deadline, [this] {
      timeline_.await_earlier_work();
      timeline_.drain();
      return true;
    });
  };
  is_observed() ? observe_sync(*this, drain) : drain();
}

bool Stream::sync_for(std::chrono::nanoseconds timeout) {
  const auto drain = [&] {
    return with_abandoned_work(deadline_after(timeout), [&] {
      if (!timeline_.idle() && !record(false)->wait_for(timeout)) return false;
      timeline_.check();
      return true;
    });
  };
  return is_observed() ? observe_sync(*this, drain) : drain();
}

void Stream::detach() {
  if (open_mappings != 0) fail(Code::busy, "the stream has ", open_mappings.load(), " open mappings; end them first");
  with_abandoned_work(no_deadline, [this] {
    timeline_.detach();
    tell_observers(&Observer::drained, timeline_);
    owner_ = {};
    return true;
  });
}

}  // namespace mfy
