// The trace file, in the JSON format of Chrome's tracing, which Perfetto opens.
#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "base/checked.hpp"

namespace mfy {

extern std::atomic<bool> tracing;

inline bool is_tracing() { return tracing.load(std::memory_order_relaxed); }

/// Starts this process's trace, unless it has one. If another process is writing `path`, the name gets this one's id.
void open_trace(const std::string& path);
/// Writes out what is buffered. The file is then whole JSON.
void flush_trace() noexcept;

/// In nanoseconds.
Size trace_time() noexcept;

/// A row of the trace, which is given its place by its first span. The trace's lock guards it.
struct Track {
  Size id = 0;
  Size busy_until = 0;
};

/// A span that ends now. `arguments` are the members of a JSON object.
void trace_span(Track& track, std::string_view track_name, std::string_view name, Size start,
                std::string_view arguments);
/// The same on the first of `tracks` that has been free since `start`, or on a new one.
void trace_overlapping_span(std::vector<Track>& tracks, std::string_view track_name, std::string_view name, Size start,
                            std::string_view arguments);
void trace_counters(std::string_view name, std::string_view arguments);

/// A span on the calling thread's track, for as long as this lives.
class ThreadSpan {
 public:
  explicit ThreadSpan(const char* name) noexcept : name_(name), start_(is_tracing() ? trace_time() : 0) {}
  ThreadSpan(const ThreadSpan&) = delete;
  ThreadSpan& operator=(const ThreadSpan&) = delete;
  ~ThreadSpan() {
    if (start_ != 0) end();
  }

 private:
  void end() const noexcept;

  const char* name_;
  Size start_;
};

}  // namespace mfy
