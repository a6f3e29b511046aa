#include "backend/gpu/gpu_queue.hpp"

#include <atomic>
#include <bit>
#include <cstring>
#include <thread>

#include "backend/gpu/gpu_boxes.hpp"
#include "backend/gpu/gpu_memory.hpp"
#include "backend/gpu/gpu_program.hpp"

namespace mfy::gpu {
namespace {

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
    if (result == Result::destroyed) return;  // an event has outlived its stream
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
    if (api_.events_follow_capture && origin && address_of(origin->stream) > per_thread_stream) origin_ = origin;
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
    api_.EventSynchronize(usable());
  }

  std::chrono::nanoseconds since(const Fence& start) const override {
    const Current current(*context_);
    float milliseconds = 0;
    api_.EventElapsedTime(&milliseconds, static_cast<const EventFence&>(start).event_, event_);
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

/// For a driver that can record no event on a context. It gets anywhere only if it is pushed, and that waits.
struct SynchronizeFence final : Fence {
  explicit SynchronizeFence(std::shared_ptr<Context> of) : context(std::move(of)) {}
  bool done(Effort effort) override {
    if (effort == Effort::push) wait();
    return is_done;
  }
  void wait() override {
    if (is_done) return;
    const Current current(*context);
    context->api().CtxSynchronize();
    is_done = true;
  }
  std::chrono::nanoseconds since(const Fence&) const override { return {}; }

  const std::shared_ptr<Context> context;
  std::atomic<bool> is_done{false};
};

struct JointFence final : Fence {
  bool done(Effort effort) override {
    return std::ranges::all_of(parts, [=](const auto& part) { return part->done(effort); });
  }
  void wait() override {
    for (const auto& part : parts) part->wait();
  }
  std::chrono::nanoseconds since(const Fence&) const override { return {}; }

  std::vector<std::unique_ptr<Fence>> parts;
};

/// The driver refuses a copy whose host range crosses the edge of a registration, and it cannot list the registrations
/// that others have made. HIP does the same at the edges of the mappings that make up a range of device memory.
/// Halving a refused range finds each edge in a few dozen calls.
template <class To, class From>
void copy_across_edges(const Function<To, From, std::size_t, StreamHandle>& call, Size to, Size from, Size bytes,
                       StreamHandle stream) {
  const Result result = call.attempt(std::bit_cast<To>(to), std::bit_cast<From>(from), bytes, stream);
  if (result != Result::invalid_value || bytes == 1) return call.check(result);
  const Size half = bytes / 2;
  copy_across_edges(call, to, from, half, stream);
  copy_across_edges(call, to + half, from + half, bytes - half, stream);
}

template <class Word>
Word word_of(std::span<const std::byte> pattern) {
  Word word = 0;
  std::memcpy(&word, pattern.data(), sizeof word);
  return word;
}

class StreamQueue final : public Queue {
 public:
  explicit StreamQueue(std::shared_ptr<Context> context)
      : context_(std::move(context)), api_(context_->api()), owned_(true) {
    const Current current(*context_);
    api_.StreamCreate(&stream_, stream_non_blocking);
    watch_->stream = stream_;
  }

  StreamQueue(std::shared_ptr<Context> context, StreamHandle stream)
      : context_(std::move(context)), api_(context_->api()), owned_(false) {
    watch_->stream = stream_ = address_of(stream) == legacy_stream && !api_.has_legacy_handle ? nullptr : stream;
    watch_->handed_out = true;
    const Current current(*context_);
    check_usable();
    if (api_.context_of(stream_) != context_->get()) {
      fail(Code::invalid_argument, "the stream is not in the primary context of ", api_.name, ":", context_->device());
    }
  }

  StreamQueue(const StreamQueue&) = delete;
  StreamQueue& operator=(const StreamQueue&) = delete;
  ~StreamQueue() override {
    if (!owned_) return;
    const Current current(*context_);
    api_.StreamDestroy.attempt(stream_);
  }

  void write(const std::byte* from, Place to, Size bytes) override {
    const Entered entered(*this, Current::For::queuing);
    copy_across_edges(api_.MemcpyHtoDAsync, address_at(to), address_of(from), bytes, stream_);
  }

  void read(Place from, std::byte* to, Size bytes) override {
    const Entered entered(*this, Current::For::queuing);
    copy_across_edges(api_.MemcpyDtoHAsync, address_of(to), address_at(from), bytes, stream_);
  }

  void copy(Place from, Place to, Size bytes) override {
    const Entered entered(*this, Current::For::queuing);
    ContextHandle origin = context_of(from).get();
    ContextHandle target = context_of(to).get();
    if (origin == target || !api_.MemcpyPeerAsync) {
      copy_across_edges(api_.MemcpyDtoDAsync, address_at(to), address_at(from), bytes, stream_);
    } else {
      api_.MemcpyPeerAsync(address_at(to), target, address_at(from), origin, bytes, stream_);
    }
  }

  void copy_box(CopyEnd from, CopyEnd to, const Box& box) override {
    const Entered entered(*this);
    if (!enqueue_box(api_, stream_, from, to, box)) Queue::copy_box(from, to, box);
  }

  void copy_pieces(CopyEnd from, CopyEnd to, const Pieces& pieces, bool is_locked) override {
    const Entered entered(*this);
    if (!is_locked || !enqueue_batch(*context_, stream_, from, to, pieces))
      Queue::copy_pieces(from, to, pieces, is_locked);
  }

  void fill(Place to, Size bytes, std::span<const std::byte> pattern) override {
    const Entered entered(*this);
    const Address address = address_at(to);
    if (pattern.size() == 1) return api_.MemsetD8Async(address, word_of<std::uint8_t>(pattern), bytes, stream_);
    if (pattern.size() == 2) return api_.MemsetD16Async(address, word_of<std::uint16_t>(pattern), bytes / 2, stream_);
    api_.MemsetD32Async(address, word_of<std::uint32_t>(pattern), bytes / 4, stream_);
  }

  void call(HostWork work) override {
    const Entered entered(*this);
    auto kept = std::make_unique<HostWork>(std::move(work));
    // Not cuLaunchHostFunc: after a fault that skips its function, which would leak the work.
    const auto run = [](StreamHandle, Result status, void* given) {
      const std::unique_ptr<HostWork> taken(static_cast<HostWork*>(given));
      if (status == Result::success) ignore_errors(*taken);
    };
    api_.StreamAddCallback(stream_, run, kept.get(), 0);
    static_cast<void>(kept.release());  // NOLINT(bugprone-unused-return-value): the callback has it now
  }

  void launch(Program& program, const Grid& grid, std::span<const LaunchArgument> arguments) override {
    const Entered entered(*this);
    launch_kernel(stream_, program, grid, arguments);
  }

  std::shared_ptr<Fence> record_fence(bool timed) override {
    const Entered entered(*this, Current::For::queuing);
    auto fence = std::make_shared<EventFence>(context_, timed, watch_);
    api_.EventRecord(fence->get(), stream_);
    return fence;
  }

  bool wait(const std::shared_ptr<Fence>& fence) override {
    const auto* ours = dynamic_cast<const EventFence*>(fence.get());
    if (!ours || &ours->api() != &api_) return false;
    const Entered entered(*this);
    api_.StreamWaitEvent(stream_, ours->usable(), 0);
    return true;
  }

  void wait_native(void* event) override {
    watch_->handed_out = true;  // an event that was recorded under graph capture draws this stream into the capture
    const Entered entered(*this);
    api_.StreamWaitEvent(stream_, static_cast<EventHandle>(event), 0);
  }

  void finish() override {
    const Entered entered(*this);
    api_.StreamSynchronize(stream_);
  }

  void* native() const override {
    watch_->handed_out = true;
    return stream_;
  }

 private:
  struct Entered : Current {
    explicit Entered(const StreamQueue& queue, For use = For::anything) : Current(*queue.context_, use) {
      queue.check_usable();
    }
  };

  void check_usable() const {
    if (address_of(stream_) == per_thread_stream && std::this_thread::get_id() != creator_) {
      fail(Code::misuse, api_.title, "'s per-thread default stream can only be used on the thread that adopted it");
    }
    watch_->check(api_);
  }

  std::shared_ptr<Context> context_;
  const Vendor& api_;
  StreamHandle stream_ = nullptr;
  bool owned_;
  std::shared_ptr<CaptureWatch> watch_ = std::make_shared<CaptureWatch>();
  std::thread::id creator_ = std::this_thread::get_id();
};

}  // namespace

std::shared_ptr<Fence> fence_all_contexts(const Vendor& api) {
  auto fence = std::make_shared<JointFence>();
  int count = 0;
  api.DeviceGetCount(&count);
  for (int device = 0; device < count; ++device) {
    unsigned flags = 0;
    int is_active = 0;
    api.DevicePrimaryCtxGetState(device, &flags, &is_active);
    if (is_active == 0) continue;
    const auto context = std::make_shared<Context>(api, device);
    const Current current(*context);
    if (api.CtxRecordEvent) {
      auto part = std::make_unique<EventFence>(context, false);
      api.CtxRecordEvent(context->get(), part->get());
      fence->parts.push_back(std::move(part));
    } else {
      fence->parts.push_back(std::make_unique<SynchronizeFence>(context));
    }
  }
  return fence;
}

std::shared_ptr<Queue> create_queue(const std::shared_ptr<Context>& context) {
  return std::make_shared<StreamQueue>(context);
}

std::shared_ptr<Queue> adopt_queue(const std::shared_ptr<Context>& context, StreamHandle stream) {
  return std::make_shared<StreamQueue>(context, stream);
}

}  // namespace mfy::gpu
