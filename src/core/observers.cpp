#include "core/observers.hpp"

#include "base/escape.hpp"
#include "base/settings.hpp"
#include "core/checker/checker.hpp"
#include "core/label.hpp"
#include "core/route_log.hpp"

namespace mfy {
namespace {

void count_once(std::atomic<bool>& counted) {
  if (!counted.exchange(true)) ++observer_count;
}

std::string trace_arguments(const Operation& operation, const Transfer& moved) {
  std::string out = text(R"("queued":)", operation.timing == Timing::finished ? "false" : "true");
  const auto add = [&](const char* key, std::string_view value) {
    if (!value.empty()) out += text(",\"", key, "\":", in_json_quotes(value));
  };
  const auto label = [](const Touch& touch) { return touch.slice.allocation ? label_of(*touch.slice.allocation) : ""; };
  const bool is_transfer = operation.kind == Operation::Kind::transfer;
  if (is_transfer || operation.subject.empty()) out += text(R"(,"bytes":)", moved.bytes);
  if (is_transfer) {
    add("route", name_of(moved.route));
    add("reason", moved.reason);
    add("file", operation.subject);
    const bool is_one_to_one = operation.subject.empty() || operation.touches.size() == 1;
    for (const Touch& touch : operation.touches) {
      if (is_one_to_one) add(touch.writes ? "destination" : "source", label(touch));
    }
  } else if (!operation.subject.empty()) {
    add("kernel", operation.subject);
  } else if (!operation.touches.empty()) {
    add("buffer", label(operation.touches.front()));
  }
  return out;
}

void trace_call(Stream& stream, std::string_view name, Size start, std::string_view arguments) {
  trace_span(stream.track(), stream.name(), name, start, arguments);
  observe_memory(stream.device());
}

}  // namespace

constinit std::atomic<std::uint32_t> observer_count{0};

void start_observers() {
  static constinit std::atomic<bool> counted{false};
  if (const auto path = text_setting("MEMFERRY_TRACE")) open_trace(*path);
  if (const auto level = text_setting("MEMFERRY_LOG")) start_log(*level);
  if (is_tracing() || is_logging()) count_once(counted);
}

void device_opened(const Description& device) {
  if (device.checks == Checks::unavailable) return;
  checker::device_opened();
  ++observer_count;
}

void device_closed(const Description& device) noexcept {
  flush_trace();
  if (device.checks == Checks::unavailable) return;
  --observer_count;
  checker::device_closed(device);
}

void finish_observers() noexcept {
  flush_trace();
  if (is_logging()) attempt(log_summary);
}

Transfer observe(Stream& stream, const Operation& operation, const std::function<Transfer()>& work) {
  Transfer moved;
  Size start = 0;
  const auto timed = [&] {
    if (is_tracing() || is_logging()) start = trace_time();
    moved = work();
  };
  try {
    checker::run(stream, operation, std::ref(timed));
  } catch (const Failure& failure) {
    const auto trace_failure = [&] {
      trace_call(stream, operation.name, start == 0 ? trace_time() : start,
                 text(R"("error":)", in_json_quotes(failure.what())));
    };
    if (is_tracing()) attempt(trace_failure);
    throw;
  }
  // The work is done, so nothing that goes wrong in telling of it may fail the call.
  const Size spent = is_logging() ? trace_time() - start : 0;
  if (is_tracing()) attempt([&] { trace_call(stream, operation.name, start, trace_arguments(operation, moved)); });
  if (is_logging() && operation.kind == Operation::Kind::transfer) {
    attempt([&] { log_transfer(stream, operation, moved, spent); });
  }
  return moved;
}

bool observe_sync(Stream& stream, const std::function<bool()>& wait) {
  const Size start = trace_time();
  const checker::Moment before = checker::moment_of(stream);
  const bool done = wait();
  if (is_tracing()) attempt([&] { trace_call(stream, "sync", start, ""); });
  if (!done) return false;
  checker::learn(before);
  checker::check_attachments(stream.device());
  return true;
}

void observe_allocation(Allocation& block) noexcept {
  if (!is_tracing()) return;
  block.noted = true;  // so that its drop is seen too
  observe_memory(*block.device);
}

void observe_drop(Block& block) noexcept {
  const Ref<Device> traced = is_tracing() ? Ref(*block.device) : Ref<Device>();
  forget_notes(block, false);
  block.arena->pool->give_back(block);
  if (traced) observe_memory(*traced);
}

void observe_attachment(Attached& attached) {
  checker::attach(attached);
  observe_allocation(attached);
}

void observe_fallback(Size bytes, std::string_view why) noexcept {
  if (is_logging()) attempt([&] { log_fallback(bytes, why); });
}

void observe_memory(Device& device) noexcept {
  if (!is_tracing()) return;
  attempt([&] {
    for (const Memory memory : {Memory::device, Memory::pinned}) {
      const MemoryStats now = device.allocator().stats(memory);
      const std::array figures{now.live, now.pending, now.cached};
      const std::lock_guard lock(device.traced.mutex);
      if (std::exchange(device.traced.figures.at(static_cast<Size>(memory)), figures) == figures) continue;
      trace_counters(text(device.description().name, memory == Memory::pinned ? " pinned" : " device", " memory"),
                     text(R"("live":)", now.live, R"(,"pending":)", now.pending, R"(,"cached":)", now.cached));
    }
  });
}

void forget_notes(Allocation& allocation, bool finished) noexcept {
  forget_label(allocation);
  checker::forget(allocation, finished);
  allocation.noted = false;
}

}  // namespace mfy
