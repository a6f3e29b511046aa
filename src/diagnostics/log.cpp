#include "diagnostics/log.hpp"

#include <cstdio>
#include <map>

#include "base/settings.hpp"
#include "device/operation.hpp"
#include "device/stream.hpp"

namespace mfy {
namespace {

enum class Level { off, summary, decisions };

// Up to this size, a copy costs its call and not its bytes.
constexpr Size tiny_up_to = 4 * kib;
// So many in a row, in one direction, are worth a batch.
constexpr Size run_from = 16;
// Pinning costs about one copy, so it has paid by the third.
constexpr Size repeats_from = 3;
constexpr Size most_ranges = 1024;
constexpr Size ranges_shown = 5;

constinit std::atomic<Level> level{Level::off};

struct Tally {
  Size count = 0;
  Size bytes = 0;
  Size nanoseconds = 0;

  Tally& operator+=(const Tally& more) {
    count += more.count;
    bytes += more.bytes;
    nanoseconds += more.nanoseconds;
    return *this;
  }
};

struct Repeats {
  Tally uploads;
  bool could_share = false;
  std::string last;
};

struct Summary {
  std::mutex mutex;  // guards all below
  std::array<Tally, route_count> routes;
  std::map<std::pair<Size, Size>, Repeats> pageable;
  std::map<std::pair<const Timeline*, std::string>, Tally> open_runs;  // by stream and kind of copy
  Tally in_runs;
  Size longest_run = 0;
  Tally twins;
  std::string why_twin;

  void end_run(Tally& run) {
    if (run.count >= run_from) in_runs += run;
    longest_run = std::max(longest_run, std::exchange(run, {}).count);
  }

  Repeats& repeats_of(Range range) {
    const std::pair key(range.begin, range.end);
    // Ranges that were seen least make room.
    for (Size few = 1; pageable.size() >= most_ranges && !pageable.contains(key); few *= 2) {
      std::erase_if(pageable, [=](const auto& entry) { return entry.second.uploads.count <= few; });
    }
    return pageable[key];
  }
};

template <class... Parts>
void say(const Parts&... parts) {
  std::fputs(text("memferry: ", parts..., "\n").c_str(), stderr);
}

std::string time_of(Size nanoseconds) {
  return nanoseconds < 10'000'000 ? text(divide_up(nanoseconds, 1000), " us") : text(nanoseconds / 1'000'000, " ms");
}

/// The source of a copy from pageable memory to a device, or else an empty range.
Range pageable_source(Device& device, const Operation& operation) {
  const MemoryAccess& from = operation.touches.front();
  const Range source = from.host_range();
  if (from.writes || source.size() <= tiny_up_to || operation.touches.back().host_range().size() != 0) return {};
  return device.pins().segment_at(*device.backend(), source).pinned ? Range{} : source;
}

void say_repeats(const Summary& summary) {
  std::vector<std::pair<Range, const Repeats*>> worst;
  for (const auto& [key, repeats] : summary.pageable) {
    if (repeats.uploads.count >= repeats_from) worst.emplace_back(Range{key.first, key.second}, &repeats);
  }
  std::ranges::sort(worst, std::greater(), [](const auto& entry) { return entry.second->uploads.bytes; });
  worst.resize(std::min<Size>(worst.size(), ranges_shown));
  for (const auto& [range, repeats] : worst) {
    say("  the same pageable range, ", Bytes{range.size()}, " at ", static_cast<const void*>(range.data()),
        ", was uploaded ", repeats->uploads.count, " times in ", time_of(repeats->uploads.nanoseconds), ", last by ",
        repeats->last, "; ", repeats->could_share ? "import it" : "pin it", ", or keep it on the device");
  }
}

bool is_logging() noexcept { return level.load(std::memory_order_relaxed) != Level::off; }

void log_transfer(Stream& stream, const Operation& operation, const Transfer& moved, Size nanoseconds) {
  if (level == Level::decisions) {
    say(stream.name(), ": ", describe(operation), ": ", Bytes{moved.bytes}, ", ", name_of(moved.route), ": ",
        moved.reason);
  }
  const bool is_copy = moved.bytes != 0 && operation.subject.empty();
  const Range pageable = !is_copy ? Range{} : pageable_source(stream.device(), operation);
  const std::string description = pageable.size() == 0 ? "" : describe(operation);
  const Tally one{1, moved.bytes, nanoseconds};
  auto& summary = per_process<Summary>();
  const std::lock_guard lock(summary.mutex);
  summary.routes.at(static_cast<Size>(moved.route)) += one;
  if (!is_copy) return;
  Tally& run = summary.open_runs[{&stream.timeline(), std::string(operation.name)}];
  if (moved.bytes <= tiny_up_to) {
    run += one;
  } else {
    summary.end_run(run);
  }
  if (pageable.size() == 0) return;
  Repeats& repeats = summary.repeats_of(pageable);
  repeats.uploads += one;
  repeats.could_share = stream.device().description().import_rule.support == ImportSupport::fast;
  repeats.last = description;
}

void log_fallback(Size bytes, std::string_view why) {
  if (level == Level::decisions) say("an import of ", Bytes{bytes}, " falls back to a twin: ", why);
  auto& summary = per_process<Summary>();
  const std::lock_guard lock(summary.mutex);
  summary.twins += {1, bytes};
  summary.why_twin = why;
}

void log_summary() {
  auto& summary = per_process<Summary>();
  const std::lock_guard lock(summary.mutex);
  say("summary by route, with the time spent in the calls");
  for (Size route = 0; route < route_count; ++route) {
    const Tally& total = summary.routes.at(route);
    if (total.count == 0) continue;
    say("  ", name_of(static_cast<Route>(route)), ": ", total.count, total.count == 1 ? " copy, " : " copies, ",
        Bytes{total.bytes}, ", ", time_of(total.nanoseconds));
  }
  say_repeats(summary);
  for (auto& [key, run] : summary.open_runs) summary.end_run(run);
  if (const Tally& tiny = summary.in_runs; tiny.count != 0) {
    say("  ", tiny.count, " tiny copies, of ", Bytes{tiny.bytes / tiny.count}, " on average, came in runs of up to ",
        summary.longest_run, " and took ", time_of(tiny.nanoseconds), "; send them as one batch with copy_pieces");
  }
  if (const Tally& twins = summary.twins; twins.count != 0) {
    say("  ", twins.count, twins.count == 1 ? " import fell back to a twin, of " : " imports fell back to twins, of ",
        Bytes{twins.bytes}, ", so each publish and fetch copies; the last because ", summary.why_twin);
  }
}

class LoggedTransfer final : public Observation {
 public:
  LoggedTransfer(Stream& stream, const Operation& operation) : stream_(stream), operation_(operation) {}

  void end(const Transfer& moved, const Failure* failure) noexcept override {
    if (!failure) ignore_errors([&] { log_transfer(stream_, operation_, moved, trace_time() - start_); });
  }

 private:
  Stream& stream_;
  const Operation& operation_;
  const Size start_ = trace_time();
};

}  // namespace

void LogObserver::start() {
  static constinit std::atomic<bool> counted{false};
  const auto given = text_setting("MEMFERRY_LOG");
  if (!given) return;
  const std::string word = normalised(*given);
  const bool is_off = word == "0" || word == "off" || word == "no" || word == "false";
  level = is_off ? Level::off : word == "summary" ? Level::summary : Level::decisions;
  if (!is_off && !counted.exchange(true)) ++observer_count;
}

void LogObserver::finish_at_exit() noexcept {
  if (is_logging()) ignore_errors(log_summary);
}

std::unique_ptr<Observation> LogObserver::begin(Stream& stream, const Operation& operation) {
  if (!is_logging() || operation.kind != Operation::Kind::transfer) return nullptr;
  if (!operation.planned) return std::make_unique<LoggedTransfer>(stream, operation);
  // The route of a Request is chosen in its call, which holds its caller for next to no time.
  ignore_errors([&] { log_transfer(stream, operation, *operation.planned, 0); });
  return nullptr;
}

void LogObserver::fell_back(Size bytes, std::string_view why) noexcept {
  if (is_logging()) ignore_errors([&] { log_fallback(bytes, why); });
}

}  // namespace mfy
