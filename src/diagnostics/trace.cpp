#include "diagnostics/trace.hpp"

#include "base/json_string.hpp"
#include "base/settings.hpp"
#include "device/operation.hpp"
#include "device/stream.hpp"
#include "memory/label.hpp"

namespace mfy {
namespace {

void trace_memory(Device& device) {
  for (const Memory memory : {Memory::device, Memory::pinned}) {
    const MemoryStats now = device.allocator().stats(memory);
    const std::array figures{now.live, now.pending, now.cached};
    const std::lock_guard lock(device.traced.mutex);
    if (std::exchange(device.traced.figures.at(static_cast<Size>(memory)), figures) == figures) continue;
    trace_counters(text(device.description().name, memory == Memory::pinned ? " pinned" : " device", " memory"),
                   text(R"("live":)", now.live, R"(,"pending":)", now.pending, R"(,"cached":)", now.cached));
  }
}

std::string trace_arguments(const Operation& operation, const Transfer& moved) {
  std::string out = text(R"("queued":)", operation.timing == Timing::finished || operation.planned ? "false" : "true");
  const auto add = [&](const char* key, std::string_view value) {
    if (!value.empty()) out += text(",\"", key, "\":", in_json_quotes(value));
  };
  const auto label = [](const MemoryAccess& touch) {
    return touch.slice.allocation ? label_of(*touch.slice.allocation) : "";
  };
  const bool is_transfer = operation.kind == Operation::Kind::transfer;
  if (is_transfer || operation.subject.empty()) out += text(R"(,"bytes":)", moved.bytes);
  if (is_transfer) {
    add("route", name_of(moved.route));
    add("reason", moved.reason);
    add("file", operation.subject);
    const bool is_one_to_one = operation.subject.empty() || operation.touches.size() == 1;
    for (const MemoryAccess& touch : operation.touches) {
      if (is_one_to_one) add(touch.writes ? "destination" : "source", label(touch));
    }
  } else if (!operation.subject.empty()) {
    add("kernel", operation.subject);
  } else if (!operation.touches.empty()) {
    add("buffer", label(operation.touches.front()));
  }
  return out;
}

class TracedCall final : public Observation {
 public:
  TracedCall(Stream& stream, const Operation& operation) : stream_(stream), operation_(operation) {}

  void end(const Transfer& moved, const Failure* failure) noexcept override {
    // The work is done, so nothing that goes wrong in telling of it may fail the call.
    ignore_errors([&] {
      const std::string arguments = failure ? text(R"("error":)", in_json_quotes(failure->what()))
                                    : operation_.kind == Operation::Kind::sync ? ""
                                                                               : trace_arguments(operation_, moved);
      trace_span(stream_.track(), stream_.name(), operation_.name, start_, arguments);
      trace_memory(stream_.device());
    });
  }

 private:
  Stream& stream_;
  const Operation& operation_;
  const Size start_ = trace_time();
};

/// Requests overlap each other and their stream's calls, so they have tracks of their own.
class TracedRequest final : public Observation {
 public:
  TracedRequest(Stream& stream, const Operation& operation)
      : device_(stream.device()),
        name_(operation.name),
        arguments_(
            text(trace_arguments(operation, *operation.planned), R"(,"stream":)", in_json_quotes(stream.name()))) {}

  void end(const Transfer&, const Failure* failure) noexcept override {
    ignore_errors([&] {
      if (failure) arguments_ += text(R"(,"error":)", in_json_quotes(failure->what()));
      trace_overlapping_span(device_.traced.requests, text("requests of ", device_.description().name), name_, start_,
                             arguments_);
      trace_memory(device_);
    });
  }

 private:
  Device& device_;
  const std::string name_;
  std::string arguments_;
  const Size start_ = trace_time();
};

}  // namespace

void TraceObserver::start() {
  static constinit std::atomic<bool> counted{false};
  if (const auto path = text_setting("MEMFERRY_TRACE")) open_trace(*path);
  if (is_tracing() && !counted.exchange(true)) ++observer_count;
}

void TraceObserver::finish_at_exit() noexcept { flush_trace(); }

void TraceObserver::device_closed(const Description&) noexcept { flush_trace(); }

std::unique_ptr<Observation> TraceObserver::begin(Stream& stream, const Operation& operation) {
  if (!is_tracing()) return nullptr;
  if (operation.planned) return std::make_unique<TracedRequest>(stream, operation);
  return std::make_unique<TracedCall>(stream, operation);
}

void TraceObserver::allocated(Allocation& allocation) noexcept {
  if (!is_tracing()) return;
  allocation.has_debug_info = true;  // so that its drop is seen too
  memory_changed(*allocation.device);
}

void TraceObserver::memory_changed(Device& device) noexcept {
  if (is_tracing()) ignore_errors([&] { trace_memory(device); });
}

}  // namespace mfy
