// An operation that touches host memory, from its call until it has run. The checker looks at that memory just before
// and just after, in stream order.
#pragma once

#include "diagnostics/checker/state.hpp"

namespace mfy::checker {

/// One MemoryAccess, as far as it matters once the call has returned.
struct Part {
  Footprint bytes;
  bool writes = false;
  bool is_host = false;            // else `bytes` are offsets into an allocation
  Range reach;                     // the host memory that it may touch, an import's home included
  std::shared_ptr<Shadow> shadow;  // null for a host range
  Range republished;               // offsets into an import, whose home the device has no need to know afterwards
  std::string name;
  std::optional<Size> digest;  // of host memory that must not change until it is read
  std::string place;           // for a report on that
};

Size digest_of(const Footprint& host_memory);

/// It is never destroyed under the state's mutex.
class InFlightOperation {
 public:
  InFlightOperation(std::shared_ptr<const std::string> operation, std::vector<Part> parts)
      : operation_(std::move(operation)), parts_(std::move(parts)) {}
  InFlightOperation(const InFlightOperation&) = delete;
  InFlightOperation& operator=(const InFlightOperation&) = delete;
  ~InFlightOperation();

  /// A host function: it may touch any memory, and may tell the program that the work up to `before` is done.
  void make_host_function(ClockSnapshot before) { host_function_ = std::move(before); }

  // The rest need the state's mutex.

  /// The operation is about to run. Fails if its memory has changed or is gone.
  void begin(State& all);
  /// It has run.
  void end(State& all) noexcept;
  /// The call has failed, so its memory may be gone by the time that the stream gets here.
  void cancel() noexcept { cancelled_ = true; }
  /// Puts junk where it will write, unless that could disturb work that is running.
  void poison(State& all, const Part& destination);

  std::span<const Part> parts() const { return parts_; }
  /// Whether an operation that is running writes host memory in `range`.
  static bool is_being_written(const State& all, Range range);

 private:
  bool reaches(Range range) const;
  void leave(State& all) noexcept;

  const std::shared_ptr<const std::string> operation_;
  const std::vector<Part> parts_;
  ClockSnapshot host_function_;
  InFlightOperation* next_running_ = nullptr;
  Range poisoned_;
  bool started_ = false;
  bool cancelled_ = false;
};

}  // namespace mfy::checker
