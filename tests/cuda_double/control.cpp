// The functions of control.hpp, and the report at exit.
#include "control.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "address_space.hpp"
#include "call.hpp"
#include "contexts.hpp"
#include "entry_points.hpp"
#include "scheduler.hpp"
#include "streams.hpp"

namespace cuda_double {
namespace {

constexpr int leak_exit_status = 70;

/// Runs `body` with the mutex held, then wakes threads that a changed setting may have freed.
template <class Body>
void change(Body body) {
  const std::lock_guard lock(driver().mutex);
  try {
    body(driver());
  } catch (const Refusal& refusal) {
    abort_with("a control was given a bad device or stream (CUDA error " + std::to_string(refusal.code) + ")");
  }
  driver().progress.notify_all();
}

std::uint64_t read(std::uint64_t Driver::* counter) {
  const std::lock_guard lock(driver().mutex);
  return driver().*counter;
}

template <class Body>
void change_devices(int ordinal, Body body) {
  change([&](Driver& state) {
    if (ordinal != cuda_double_all_devices) return body(device_at(ordinal));
    for (Device& device : state.devices) body(device);
  });
}

template <class Body>
void for_each_stream(Body body) {
  for (const Device& device : driver().devices) {
    if (!device.primary) continue;
    for (const auto& stream : device.primary->streams) body(*stream);
  }
}

Tally& tally_of(const char* function) {
  const std::string name = function == nullptr ? "(null)" : function;
  const std::string_view known = known_function(name);
  if (known.empty()) abort_with("no function has the base name " + name);
  return driver().tallies[known];
}

CudaDoubleCounts count_live_objects() {
  const Driver& state = driver();
  CudaDoubleCounts counts = state.memory_counts;
  counts.streams = state.streams.size();
  counts.events = state.events.size();
  counts.modules = state.modules.size();
  counts.graphs = state.graphs.size();
  for (const Device& device : state.devices) counts.context_retains += device.retains;
  for_each_stream([&](const Stream& stream) { counts.queued_commands += stream.submitted - stream.finished(); });
  return counts;
}

void report(int status, void* /*argument*/) {
  Driver& state = driver();
  const std::lock_guard lock(state.mutex);
  if (state.forked) return;  // the objects are the parent's
  for (const Device& device : state.devices) {
    if (device.primary) audit_queues(*device.primary);
  }
  const CudaDoubleCounts live = count_live_objects();
  const std::pair<const char*, std::uint64_t> findings[] = {
      {"device allocations", live.device_allocations},
      {"managed allocations", live.managed_allocations},
      {"host allocations", live.host_allocations},
      {"registrations", live.registrations},
      {"streams", live.streams},
      {"events", live.events},
      {"modules", live.modules},
      {"graphs", live.graphs},
      {"context retains", live.context_retains},
      {"violations", state.violations},
  };
  std::string text;
  for (const auto& [what, count] : findings) {
    if (count != 0) text += (text.empty() ? "" : ", ") + std::string(what) + ": " + std::to_string(count);
  }
  if (text.empty()) return;
  std::fprintf(stderr, "CUDA driver double: left at exit: %s\n", text.c_str());
  if (!state.environment.fail_on_leaks || status != 0) return;
  std::fflush(nullptr);
  _exit(leak_exit_status);
}

// A handler that is added while libraries are being finalized runs after all of them, so every static destructor has
// had its chance to free things. The library is linked with nodelete, so dlclose does not come here.
[[gnu::destructor]] void schedule_report() { on_exit(report, nullptr); }

}  // namespace
}  // namespace cuda_double

using namespace cuda_double;

void cuda_double_set_attribute(int device, int attribute, int value) {
  change_devices(device, [&](Device& chosen) { chosen.attributes[attribute] = value; });
}

void cuda_double_set_total_memory(int device, std::size_t bytes) {
  change_devices(device, [&](Device& chosen) { chosen.total_memory = bytes; });
}

void cuda_double_allow_peers(bool allowed) {
  change([&](Driver& state) { state.settings.peers_allowed = allowed; });
}

void cuda_double_set_max_registration(std::size_t bytes) {
  change([&](Driver& state) { state.settings.max_registration = bytes; });
}

void cuda_double_set_pageable(CudaDoublePageable mode) {
  change([&](Driver& state) { state.settings.pageable = mode; });
}

void cuda_double_set_ranges(CudaDoubleRanges mode) {
  change([&](Driver& state) { state.settings.ranges = mode; });
}

void cuda_double_set_frees_wait(bool wait) {
  change([&](Driver& state) { state.settings.frees_wait = wait; });
}

void cuda_double_set_owner(std::uint64_t address, CudaDoubleOwner owner) {
  change([&](Driver&) {
    const auto block = view_at(address).block;
    if (!block || block->kind != BlockKind::device) abort_with("only a device allocation can be given another owner");
    block->real_owner = owner;
  });
}

void cuda_double_fail(const char* function, int error, std::uint64_t skip, std::uint64_t calls) {
  change([&](Driver& state) {
    Tally& tally = function ? tally_of(function) : state.any_function;
    tally = {tally.calls, skip, calls, static_cast<CUresult>(error)};
  });
}

std::uint64_t cuda_double_calls(const char* function) {
  const std::lock_guard lock(driver().mutex);
  if (function != nullptr) return tally_of(function).calls;
  std::uint64_t total = 0;
  for (const auto& [name, tally] : driver().tallies) total += tally.calls;
  return total;
}

CudaDoubleCounts cuda_double_counts() {
  const std::lock_guard lock(driver().mutex);
  return count_live_objects();
}

std::uint64_t cuda_double_violations() { return read(&Driver::violations); }

std::uint64_t cuda_double_take_violations() {
  const std::lock_guard lock(driver().mutex);
  return std::exchange(driver().violations, 0);
}

std::uint64_t cuda_double_reclaimed() { return read(&Driver::reclaimed); }

void cuda_double_fault_next_command(int device, int error) {
  change_devices(device, [&](Device& chosen) { chosen.pending_fault = static_cast<CUresult>(error); });
}

void cuda_double_hold_stream(void* stream) {
  change([&](Driver&) { stream_at(static_cast<CUstream>(stream))->held = true; });
}

void cuda_double_release_stream(void* stream) {
  change([&](Driver& state) {
    auto* handle = static_cast<CUstream>(stream);
    if (handle == nullptr || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD ||
        state.streams.find(handle)) {
      stream_at(handle)->held = false;
    }
    for_each_stream([&](Stream& other) {
      if (other.destroyed && other.handle == handle) other.held = false;
    });
  });
}

void cuda_double_hold_all_streams(bool held) {
  change([&](Driver& state) { state.settings.all_streams_held = held; });
}

std::uint64_t cuda_double_blocked_threads() { return read(&Driver::blocked_threads); }

void cuda_double_shutdown() {
  change([](Driver& state) {
    state.settings.shut_down = true;
    for (const auto& [begin, block] : state.blocks) {
      if (block->storage && begin == block->host_begin) state.kept_after_shutdown.push_back(block->storage);
    }
    for (Device& device : state.devices) {
      if (device.primary) destroy_context(device);
    }
    state.graphs.remove_if([](const Capture&) { return true; });
  });
}

void cuda_double_define_kernel(const char* entry, CudaDoubleKernel body, void* user) {
  if (entry == nullptr) abort_with("a kernel body needs an entry name");
  change([&](Driver& state) { state.kernels[entry] = {body, user}; });
}

void cuda_double_reset() {
  change([](Driver& state) {
    restore_defaults(state);
    state.reclaimed = 0;
    for_each_stream([](Stream& stream) { stream.held = false; });
  });
}
