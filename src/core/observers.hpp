// Where the core and the transfers tell the checker, the trace and the log what happens. While all three are off, that
// costs one test of a flag.
#pragma once

#include "core/operation.hpp"
#include "core/stream.hpp"

namespace mfy {

/// Counts the open devices that can be checked, the trace and the log.
extern std::atomic<std::uint32_t> observer_count;

inline bool is_observed() { return observer_count.load(std::memory_order_relaxed) != 0; }

/// Starts the trace and the log if the environment asks for them.
void start_observers();
void device_opened(const Description& device);
void device_closed(const Description& device) noexcept;
/// Writes what is left of the trace, and the log's summary.
void finish_observers() noexcept;

/// Has the checker look at an operation whose arguments are valid, does `work`, and reports it. An operation that is
/// no transfer gives only its bytes as the result.
Transfer observe(Stream& stream, const Operation& operation, const std::function<Transfer()>& work);

/// A transfer that is not empty.
template <class Work>
Transfer observed(Stream& stream, const char* name, Timing timing, Touch from, Touch to, Work&& work) {
  if (!is_observed()) [[likely]] {
    return work();
  }
  return observe(stream, {name, Operation::Kind::transfer, timing, std::array{from, to}}, std::ref(work));
}

/// Any other operation.
template <class Work>
void observed(Stream& stream, const Operation& operation, Work&& work) {
  if (!is_observed()) [[likely]] {
    return work();
  }
  observe(stream, operation, [&] {
    work();
    return Transfer{.bytes = operation.touches.empty() ? 0 : operation.touches.front().slice.size};
  });
}

/// `wait` returns whether all the stream's work is done.
bool observe_sync(Stream& stream, const std::function<bool()>& wait);

void observe_allocation(Allocation& block) noexcept;
/// Gives a block that is `noted` back to its pool.
void observe_drop(Block& block) noexcept;
/// A new pin or import, before anything else is told of it.
void observe_attachment(Attached& attached);
/// Sharing was preferred, and a twin was made.
void observe_fallback(Size bytes, std::string_view why) noexcept;
void observe_memory(Device& device) noexcept;
/// Forgets all that is kept on an allocation that is `noted`. `finished`: its user now knows that its work is done.
void forget_notes(Allocation& allocation, bool finished) noexcept;

}  // namespace mfy
