#include "backend/gpu/gpu_queue.hpp"

#include <bit>
#include <cstring>
#include <thread>

#include "backend/gpu/gpu_boxes.hpp"
#include "backend/gpu/gpu_fences.hpp"
#include "backend/gpu/gpu_memory.hpp"
#include "backend/gpu/gpu_program.hpp"

namespace mfy::gpu {
namespace {

/// The driver refuses a copy whose host range crosses the edge of a registration, and it cannot list the registrations
/// that others have made. HIP does the same at the edges of the mappings that make up a range of device memory.
/// Halving a refused range finds each edge in a few dozen calls.
template <class Call, class Part>
void queue_across_edges(const Call& call, const Part& part, Size first, Size count) {
  const Result result = part(first, count);
  if (result != Result::invalid_value || count == 1) return call.check(result);
  queue_across_edges(call, part, first, count / 2);
  queue_across_edges(call, part, first + count / 2, count - count / 2);
}

template <class To, class From>
void copy_across_edges(const Function<To, From, std::size_t, StreamHandle>& call, Size to, Size from, Size bytes,
                       StreamHandle stream) {
  const auto part = [&](Size at, Size count) {
    return call.attempt(std::bit_cast<To>(to + at), std::bit_cast<From>(from + at), count, stream);
  };
  queue_across_edges(call, part, 0, bytes);
}

template <class Word>
void fill_across_edges(const Function<Address, Word, std::size_t, StreamHandle>& call, Address to, Size bytes,
                       std::span<const std::byte> pattern, StreamHandle stream) {
  Word word = 0;
  std::memcpy(&word, pattern.data(), sizeof word);
  const auto part = [&](Size at, Size count) { return call.attempt(to + at * sizeof word, word, count, stream); };
  queue_across_edges(call, part, 0, bytes / sizeof word);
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
    const auto with = [&](const auto& call) { fill_across_edges(call, address_at(to), bytes, pattern, stream_); };
    pattern.size() == 1   ? with(api_.MemsetD8Async)
    : pattern.size() == 2 ? with(api_.MemsetD16Async)
                          : with(api_.MemsetD32Async);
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
    const Result result = api_.StreamSynchronize.attempt(stream_);
    if (result != Result::capture_unsupported) return api_.StreamSynchronize.check(result);
    // ROCm 6.0 refuses while any stream captures, even for a thread that is exempt from that rule.
    EventFence last(context_, false);
    api_.EventRecord(last.get(), stream_);
    last.wait();
  }

  bool fences_outlive_it() const override { return owned_ || !api_.events_touch_stream; }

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

std::shared_ptr<Queue> create_queue(const std::shared_ptr<Context>& context) {
  return std::make_shared<StreamQueue>(context);
}

std::shared_ptr<Queue> adopt_queue(const std::shared_ptr<Context>& context, StreamHandle stream) {
  return std::make_shared<StreamQueue>(context, stream);
}

}  // namespace mfy::gpu
