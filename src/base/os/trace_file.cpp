#include "base/os/trace_file.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <system_error>
#include <utility>

#include "base/escape.hpp"
#include "base/failure.hpp"
#include "base/json_string.hpp"
#include "base/os/process.hpp"

namespace mfy {
namespace {

constexpr Size flush_from = 64 * kib;
constexpr std::string_view ending = "\n]}\n";
// Above every thread id that Linux gives, so that no track is taken for the main thread.
constexpr Size first_track = Size{1} << 23;

std::string system_error_text() { return std::generic_category().message(errno); }

bool write_at(int file, std::string_view bytes, Size offset) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes.remove_prefix(static_cast<Size>(count));
    offset += static_cast<Size>(count);
  }
  return true;
}

struct Trace {
  std::mutex mutex;  // guards all below, and every Track
  bool opened = false;
  int file = -1;
  Size process = 0;
  Size written = 0;  // without the ending, which each flush writes over
  Size tracks = 0;
  std::string buffer;

  void flush() noexcept {
    if (file < 0 || buffer.empty()) return;
    if (write_at(file, buffer, written) && write_at(file, ending, written + buffer.size())) {
      written += buffer.size();
    } else {
      std::perror("memferry: the trace ends early");
      if (ftruncate(file, static_cast<off_t>(written)) == 0) write_at(file, ending, written);
      close(std::exchange(file, -1));
    }
    buffer.clear();
  }

  template <class... Parts>
  void add(const Parts&... parts) {
    if (file < 0) return;
    buffer += text(",\n{\"pid\":", process, ",", parts..., "}");
    if (buffer.size() >= flush_from) flush();
  }
};

std::string microseconds(Size nanoseconds) {
  return text(nanoseconds / 1000, ".", text(1000 + nanoseconds % 1000).substr(1));
}

/// Needs the trace's lock.
void add_span(Trace& trace, Track& track, std::string_view track_name, std::string_view name, Size start,
              std::string_view arguments) {
  if (track.id == 0) {
    track.id = first_track + trace.tracks++;
    trace.add(R"("ph":"M","name":"thread_name","tid":)", track.id, R"(,"args":{"name":)", in_json_quotes(track_name),
              "}");
  }
  // Spans of one track may not overlap, though the calls of two threads on one stream do.
  start = std::max(start, track.busy_until);
  track.busy_until = trace_time();
  trace.add(R"("ph":"X","name":)", in_json_quotes(name), R"(,"tid":)", track.id, R"(,"ts":)", microseconds(start),
            R"(,"dur":)", microseconds(track.busy_until - start), R"(,"args":{)", arguments, "}");
}

/// An empty file that this process alone writes, or -1 if another has it.
int claim(const std::string& path) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  if (file < 0)
    fail(Code::io, "cannot write the trace to ", in_quotes(path), " (MEMFERRY_TRACE): ", system_error_text());
  struct stat about{};
  const bool is_regular = fstat(file, &about) == 0 && S_ISREG(about.st_mode);
  const bool is_taken = is_regular && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (is_regular && !is_taken && ftruncate(file, 0) == 0) return file;
  close(file);
  if (is_taken) return -1;
  fail(Code::io, "cannot write the trace to ", in_quotes(path), " (MEMFERRY_TRACE): it is not a regular file");
}

std::string with_process_id(const std::string& path) {
  constexpr std::string_view suffix = ".json";
  const Size stem = path.size() - (path.ends_with(suffix) ? suffix.size() : 0);
  return text(path.substr(0, stem), ".", getpid(), path.substr(stem));
}

}  // namespace

constinit std::atomic<bool> tracing{false};

void open_trace(const std::string& path) {
  auto& trace = per_process<Trace>();
  const std::lock_guard lock(trace.mutex);
  if (trace.opened) return;
  trace.process = static_cast<Size>(getpid());
  trace.buffer = text(R"({"displayTimeUnit":"ns","traceEvents":[)", "\n", R"({"pid":)", trace.process,
                      R"(,"ph":"M","name":"process_name","args":{"name":"memferry"}})");
  trace.file = claim(path);
  if (trace.file < 0) trace.file = claim(with_process_id(path));
  trace.opened = true;
  trace.flush();
  tracing = true;
}

void flush_trace() noexcept {
  if (!is_tracing()) return;
  ignore_errors([] {
    auto& trace = per_process<Trace>();
    const std::lock_guard lock(trace.mutex);
    trace.flush();
  });
}

Size trace_time() noexcept {
  return static_cast<Size>(std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
}

void trace_span(Track& track, std::string_view track_name, std::string_view name, Size start,
                std::string_view arguments) {
  auto& trace = per_process<Trace>();
  const std::lock_guard lock(trace.mutex);
  add_span(trace, track, track_name, name, start, arguments);
}

void trace_overlapping_span(std::vector<Track>& tracks, std::string_view track_name, std::string_view name, Size start,
                            std::string_view arguments) {
  auto& trace = per_process<Trace>();
  const std::lock_guard lock(trace.mutex);
  const auto free = std::ranges::find_if(tracks, [=](const Track& track) { return track.busy_until <= start; });
  add_span(trace, free == tracks.end() ? tracks.emplace_back() : *free, track_name, name, start, arguments);
}

void trace_counters(std::string_view name, std::string_view arguments) {
  auto& trace = per_process<Trace>();
  const std::lock_guard lock(trace.mutex);
  trace.add(R"("ph":"C","name":)", in_json_quotes(name), R"(,"ts":)", microseconds(trace_time()), R"(,"args":{)",
            arguments, "}");
}

void ThreadSpan::end() const noexcept {
  static constinit thread_local Track track;
  static constinit thread_local std::uint32_t generation = 0;
  if (std::exchange(generation, process_generation()) != process_generation()) track = {};
  std::array<char, 16> thread{};
  if (track.id == 0) pthread_getname_np(pthread_self(), thread.data(), thread.size());
  ignore_errors([&] { trace_span(track, text(thread.data(), " ", syscall(SYS_gettid)), name_, start_, ""); });
}

}  // namespace mfy
