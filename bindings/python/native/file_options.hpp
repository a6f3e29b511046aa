// The options of a call on files, and its reports of progress.
#pragma once

#include <optional>

#include "layouts.hpp"
#include "parts.hpp"

namespace binding {

/// `chosen` is an Options of _files.py. Its progress function is left out here.
inline mfy_file_options file_options(const nb::tuple& chosen) {
  auto options = sized<mfy_file_options>();
  options.direct_io = nb::cast<bool>(chosen[1]);
  options.through_cache = nb::cast<bool>(chosen[2]);
  options.route = nb::cast<mfy_route>(chosen[3]);
  options.memory = nb::cast<mfy_memory>(chosen[4]);
  options.convert = nb::cast<bool>(chosen[5]);
  options.dtype = dtype_of(nb::cast<Element>(chosen[6]));
  options.in_place = nb::cast<bool>(chosen[7]);
  options.offset = nb::cast<std::uint64_t>(chosen[8]);
  options.skip_sync = nb::cast<bool>(chosen[9]);
  options.max_shard_bytes = nb::cast<std::uint64_t>(chosen[10]);
  options.snapshot_bytes = nb::cast<std::uint64_t>(chosen[11]);
  options.skip_snapshot_wait = nb::cast<bool>(chosen[12]);
  return options;
}

/// Calls `run(options, transfer)`, and returns what that moved. Signal handlers run at each report. An exception from
/// them or from the progress function cancels the call, and is raised in its place.
template <class Run>
nb::object with_options(const nb::tuple& chosen, Run&& run) {
  const nb::object progress = chosen[0];
  struct Report {
    PyObject* progress;
    unsigned long long done = 0;
    unsigned long long total = 0;
    std::optional<nb::python_error> raised{};
  } state{progress.ptr()};
  mfy_file_options options = file_options(chosen);
  options.progress.data = &state;
  options.progress.report = [](void* data, std::uint64_t done, std::uint64_t total) {
    auto& current = *static_cast<Report*>(data);
    current.done = done;
    current.total = total;
    const auto body = [](void* given) {
      auto& now = *static_cast<Report*>(given);
      if (PyErr_CheckSignals() == 0) Py_XDECREF(PyObject_CallFunction(now.progress, "KK", now.done, now.total));
      if (PyErr_Occurred()) now.raised.emplace();
    };
    if (!current.raised) reenter(body, data);
    return !current.raised;
  };
  mfy_transfer moved{};
  try {
    run(&options, &moved);
  } catch (const Failure&) {
    if (!state.raised) throw;
  }
  if (state.raised) throw std::move(*state.raised);
  return transfer_object(moved);
}

}  // namespace binding
