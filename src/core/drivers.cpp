#include "core/drivers.hpp"

#include <charconv>
#include <cstdlib>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "core/observers.hpp"
#include "core/restraint.hpp"
#include "core/timeline.hpp"

namespace mfy {
namespace {

struct Started {
  std::mutex mutex;  // held while the driver starts
  std::optional<DriverReport> report;
};

/// For each vendor driver: one more than the generation of the process that has started it, or zero.
std::array<std::atomic<std::uint32_t>, all_apis.size()> started_in{};

Size index_of(Api api) { return static_cast<Size>(api) - 1; }

Driver& driver_of(Api api) {
  switch (api) {
    case Api::cuda: return cuda_driver();
    case Api::opencl: return opencl_driver();
    case Api::sim: return sim_driver();
    case Api::host: break;
  }
  return host_driver();
}

DriverReport start(Api api) {
  std::atomic<std::uint32_t>& starter = started_in[index_of(api)];
  if (starter != 0 && starter != process_generation() + 1) {
    return {{},
            Failure(Code::forked, text("this process was forked after ", name_of(api),
                                       " had started, and the driver does not survive that; fork earlier, or exec"))};
  }
  if (api == Api::cuda || api == Api::opencl) starter = process_generation() + 1;
  DriverReport report;
  try {
    report.devices = driver_of(api).start();
  } catch (const Failure& failure) {
    report.absence = failure;
    starter = 0;
  }
  // Registered after the driver's own exit handlers, so it runs before them.
  std::atexit([] {
    if (!begin_exit()) return;
    Timeline::settle_all_at_exit();
    finish_observers();
  });
  return report;
}

DeviceId default_device() {
  for (const Api api : {Api::cuda, Api::opencl}) {
    const DriverReport& report = report_of(api);
    if (!report.devices.empty()) return {api, 0, {}};
    // A child that quietly fell back to the CPU would be a hidden slowdown.
    if (report.absence && report.absence->code() == Code::forked) throw Failure(*report.absence);
  }
  return {Api::host, 0, {}};
}

DeviceId named_device(std::string_view typed, const char* origin) {
  const std::size_t colon = typed.find(':');
  const std::string prefix = normalised(typed.substr(0, colon));
  const std::string number = colon == std::string_view::npos ? "0" : normalised(typed.substr(colon + 1));
  const auto* const api = std::find_if(all_apis.begin(), all_apis.end(), [&](Api a) { return prefix == name_of(a); });
  Size index = 0;
  const auto [stop, error] = std::from_chars(number.data(), number.data() + number.size(), index);
  if (api == all_apis.end() || error != std::errc() || stop != number.data() + number.size()) {
    fail(Code::not_found, "there is no device '", typed, "'", origin,
         "; a name is cuda, opencl, host or sim, with a number if there are several, as in opencl:1");
  }
  const DriverReport& report = report_of(*api);
  if (report.absence) fail(report.absence->code(), "cannot open '", typed, "'", origin, ": ", report.absence->what());
  if (index >= report.devices.size()) {
    fail(Code::not_found, "there is no device '", typed, "'", origin, ": ", prefix, " has ", report.devices.size(),
         ", numbered from 0");
  }
  return {*api, index, {}};
}

}  // namespace

const char* name_of(Api api) { return std::array{"host", "sim", "opencl", "cuda"}[index_of(api)]; }

const DriverReport& report_of(Api api) {
  Started& started = per_process<std::array<Started, all_apis.size()>>()[index_of(api)];
  const std::lock_guard lock(started.mutex);
  return started.report ? *started.report : started.report.emplace(start(api));
}

Driver& started_driver(Api api) {
  if (const DriverReport& report = report_of(api); report.absence) throw Failure(*report.absence);
  return driver_of(api);
}

DeviceId find_device(std::string_view name) {
  if (!normalised(name).empty()) return named_device(name, "");
  const auto set = text_setting("MEMFERRY_DEVICE");
  return set ? named_device(*set, " (from MEMFERRY_DEVICE)") : default_device();
}

}  // namespace mfy
