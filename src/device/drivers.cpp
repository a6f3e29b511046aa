#include "device/drivers.hpp"

#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "base/escape.hpp"
#include "base/os/process.hpp"
#include "base/settings.hpp"
#include "device/call_guard.hpp"
#include "device/exit.hpp"
#include "sync/observer.hpp"
#include "sync/timeline.hpp"

namespace mfy {
namespace {

struct Started {
  std::mutex mutex;  // held while the driver starts
  std::optional<DriverReport> report;
};

/// For each vendor driver: one more than the generation of the process that has started it, or zero.
std::array<std::atomic<std::uint32_t>, backend_count> started_in{};

Size index_of(Api api) { return static_cast<Size>(api) - 1; }

DriverReport start(Api api) {
  std::atomic<std::uint32_t>& starter = started_in[index_of(api)];
  if (starter != 0 && starter != process_generation() + 1) {
    return {{},
            Failure(Code::forked, text("this process was forked after ", name_of(api),
                                       " had started, and the driver does not survive that; fork earlier, or exec"))};
  }
  if (entry_of(api).is_vendors) starter = process_generation() + 1;
  DriverReport report;
  try {
    report.devices = entry_of(api).driver().start();
  } catch (const Failure& failure) {
    report.absence = failure;
    starter = 0;
  }
  // Registered after the driver's own exit handlers, so it runs before them.
  std::atexit([] {
    if (!begin_exit()) return;
    ignore_errors(finish_work_at_exit);
    Timeline::settle_all_at_exit();
    report_unheard_failures();
    tell_observers(&Observer::finish_at_exit);
  });
  return report;
}

/// A program that runs on the CPU beside a card is slow for no reason that its user can see.
void warn_of_unused_cards(const Description& chosen) {
  static std::atomic<bool> has_looked{false};
  if (has_looked.exchange(true)) return;
  for (const BackendEntry& backend : backends) {
    if (!backend.driver().suspects_card()) continue;
    const std::optional<Failure> absence = backend.is_default ? report_of(backend.api).absence : std::nullopt;
    const std::string why = absence ? text("could not be opened: ", absence->what()) : "is used only when it is named";
    std::fprintf(stderr,
                 "memferry: running on the CPU (%s), as this machine's %s device %s. Set MEMFERRY_DEVICE to choose.\n",
                 chosen.name.c_str(), backend.name, why.c_str());
  }
}

DeviceId default_device() {
  for (const BackendEntry& backend : backends) {
    if (!backend.is_default) continue;
    const DriverReport& report = report_of(backend.api);
    if (!report.devices.empty()) {
      if (report.devices.front().kind == DeviceKind::cpu) warn_of_unused_cards(report.devices.front());
      return {backend.api, 0, {}};
    }
    // A child that quietly fell back to the CPU would be a hidden slowdown.
    if (report.absence && report.absence->code() == Code::forked) throw Failure(*report.absence);
  }
  fail(Code::not_found, "no back end has a device");
}

/// "a, b or c"
std::string backend_names() {
  std::string names = backends.front().name;
  for (Size i = 1; i < backend_count; ++i) names += text(i + 1 == backend_count ? " or " : ", ", backends[i].name);
  return names;
}

DeviceId named_device(std::string_view typed, const char* origin) {
  const std::size_t colon = typed.find(':');
  std::string prefix = normalised(typed.substr(0, colon));
  if (prefix == "cpu") prefix = "host";  // as PyTorch and JAX call it
  const std::string number = colon == std::string_view::npos ? "0" : normalised(typed.substr(colon + 1));
  const auto backend = std::ranges::find(backends, prefix, &BackendEntry::name);
  Size index = 0;
  const auto [stop, error] = std::from_chars(number.data(), number.data() + number.size(), index);
  if (backend == backends.end() || error != std::errc() || stop != number.data() + number.size()) {
    fail(Code::not_found, "there is no device ", in_quotes(typed), origin, "; a name is ", backend_names(),
         ", with a number if there are several, as in opencl:1");
  }
  const DriverReport& report = report_of(backend->api);
  if (report.absence)
    fail(report.absence->code(), "cannot open ", in_quotes(typed), origin, ": ", report.absence->what());
  if (index >= report.devices.size()) {
    fail(Code::not_found, "there is no device ", in_quotes(typed), origin, ": ", prefix, " has ", report.devices.size(),
         ", numbered from 0");
  }
  return {backend->api, index, {}};
}

}  // namespace

const DriverReport& report_of(Api api) {
  Started& started = per_process<std::array<Started, backend_count>>()[index_of(api)];
  const std::lock_guard lock(started.mutex);
  return started.report ? *started.report : started.report.emplace(start(api));
}

Driver& started_driver(Api api) {
  if (const DriverReport& report = report_of(api); report.absence) throw Failure(*report.absence);
  return entry_of(api).driver();
}

DeviceId find_device(std::string_view name) {
  if (!normalised(name).empty()) return named_device(name, "");
  const auto set = text_setting("MEMFERRY_DEVICE");
  return set ? named_device(*set, " (from MEMFERRY_DEVICE)") : default_device();
}

}  // namespace mfy
