#include "backend/gpu/gpu_context.hpp"

#include "base/call_scope.hpp"

namespace mfy::gpu {
namespace {

constexpr std::size_t most_spare_events = 64;

constinit thread_local Current::Changes changes;

void undo_changes() noexcept {
  if (changes.users != 0) return;  // the user's code runs inside a call of the driver
  if (changes.relaxed) changes.api->ThreadExchangeStreamCaptureMode.attempt(&changes.mode);
  if (changes.entered) changes.api->leave(changes.before);
  changes = {};
  driver_on_thread.restore = nullptr;
}

}  // namespace

Context::Context(const Vendor& vendor, int device)
    : api_(vendor), device_(device), abilities_(vendor.abilities(device)) {
  spare_events_.reserve(most_spare_events);
  context_ = api_.retain(device);
}

Context::~Context() {
  {
    const Current current(*this);
    for (EventHandle event : spare_events_) api_.EventDestroy.attempt(event);
  }
  undo_changes();
  api_.release(device_);
}

EventHandle Context::take_event() {
  EventHandle event = nullptr;
  if (const std::lock_guard lock(mutex_); !spare_events_.empty()) {
    event = spare_events_.back();
    spare_events_.pop_back();
    return event;
  }
  api_.EventCreate(&event, api_.event_flags | event_untimed);
  return event;
}

void Context::return_event(EventHandle event) noexcept {
  // Waits that are already queued keep the record that they were given, so a pending event can be recorded again.
  if (const std::lock_guard lock(mutex_); spare_events_.size() < most_spare_events) {
    spare_events_.push_back(event);
    return;
  }
  const Current current(*this);
  api_.EventDestroy.attempt(event);
}

Current::Current(const Context& context, For use) noexcept {
  const Vendor& api = context.api();
  if (changes.context != context.get()) {
    undo_changes();
    outer_ = std::exchange(changes, {&api});
    // Twice, since a free that finds no context cannot report it, and leaks until the device closes.
    for (int tries = 0; tries < 2 && !changes.context; ++tries) {
      if (api.get_current(changes.before) != Result::success) continue;
      changes.entered = changes.before != context.get() && api.enter(context.get()) == Result::success;
      if (changes.entered || changes.before == context.get()) changes.context = context.get();
    }
  }
  if (use == For::anything && !changes.relaxed) {
    changes.relaxed = api.ThreadExchangeStreamCaptureMode.attempt(&changes.mode) == Result::success;
  }
  ++changes.users;
  driver_on_thread.restore = undo_changes;
}

Current::~Current() {
  --changes.users;
  if (outer_.users == 0 && driver_on_thread.in_call) return;
  undo_changes();
  if (outer_.users == 0) return;
  changes = outer_;
  driver_on_thread.restore = undo_changes;
}

}  // namespace mfy::gpu
