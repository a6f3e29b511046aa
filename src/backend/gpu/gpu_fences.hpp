// Events as fences.
#pragma once

#include <atomic>

#include "backend/gpu/gpu_context.hpp"
#include "base/interrupt.hpp"

namespace mfy::gpu {

/// A driver's stream, for as long as it may be asked whether it is capturing a graph.
struct CaptureWatch {
  /// Fails with misuse, which does not stick to a Stream, while it is. Needs a Current.
  void check(const Vendor& api) const {
    if (!handed_out.load(std::memory_order_relaxed)) return;
    CaptureStatus status = CaptureStatus::none;
    const Result result = api.StreamIsCapturing.attempt(stream, &status);
    if (result == Result::capture_implicit) {
      fail(Code::misuse, api.title,
           "'s legacy default stream cannot be used while another stream is under graph capture");
    }
    api.StreamIsCapturing.check(result);
    if (status != CaptureStatus::none) {
      fail(Code::misuse, "the ", api.title, " stream is under graph capture, where work is recorded and does not run;",
           " end the capture first");
    }
  }

  StreamHandle stream = nullptr;
  std::atomic<bool> handed_out{false};  // only then can anyone have begun a capture on it
};

class EventFence final : public Fence {
 public:
  /// Needs a Current.
  EventFence(std::shared_ptr<Context> context, bool timed, const std::shared_ptr<CaptureWatch>& origin = {})
      : context_(std::move(context)), api_(context_->api()), timed_(timed) {
    if (api_.events_touch_stream && origin && address_of(origin->stream) > per_thread_stream) origin_ = origin;
    if (timed) {
      api_.EventCreate(&event_, api_.event_flags);
    } else {
      event_ = context_->take_event();
    }
  }
  EventFence(const EventFence&) = delete;
  EventFence& operator=(const EventFence&) = delete;
  ~EventFence() override {
    if (timed_) {
      const Current current(*context_);
      api_.EventDestroy.attempt(event_);
    } else {
      context_->return_event(event_);
    }
  }

  bool done(Effort) override {
    const Current current(*context_);
    const Result result = api_.EventQuery.attempt(usable());
    if (result == Result::not_ready) return false;
    api_.EventQuery.check(result);
    return true;
  }

  void wait() override {
    const Current current(*context_);
    if (!api_.waits_lock_events) return api_.EventSynchronize(usable());
    const Uninterruptible scope;
    poll_until([this] { return done(Effort::push); });
  }

  void wait_for_time() override {}

  std::chrono::nanoseconds since(const Fence& start) const override {
    const Current current(*context_);
    float milliseconds = 0;
    Result result = Result::not_ready;
    while (result == Result::not_ready) {
      result = api_.EventElapsedTime.attempt(&milliseconds, static_cast<const EventFence&>(start).event_, event_);
    }
    api_.EventElapsedTime.check(result);
    return std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<double, std::milli>(milliseconds));
  }

  void* native() const override { return event_; }
  EventHandle get() const { return event_; }
  const Vendor& api() const { return api_; }

  /// The event, if to ask about it or to wait for it spoils no capture. Needs a Current.
  EventHandle usable() const {
    if (const auto origin = origin_.lock()) origin->check(api_);
    return event_;
  }

 private:
  std::shared_ptr<Context> context_;
  const Vendor& api_;
  std::weak_ptr<CaptureWatch> origin_;
  bool timed_;
  EventHandle event_ = nullptr;
};

/// Behind the work of every primary context that is in use: pinned memory, and a peer's, serves them all. On HIP, and
/// before CUDA 12.5, to push it is to wait for that work.
std::shared_ptr<Fence> fence_all_contexts(const Vendor& api);

}  // namespace mfy::gpu
