#include "transfer/plan/route_choice.hpp"

#include "base/failure.hpp"

namespace mfy {
namespace {

// Handing work to another thread and hearing back takes tens of microseconds, as long as copying this much.
constexpr Size run_inline_up_to = 256 * kib;
// An upload of up to this much takes an extra copy rather than wait for the stream's earlier work.
constexpr Size overtake_up_to = 2 * mib;

RouteChoice forced_route(const Description& device, const CopyFacts& copy) {
  const bool host_to_host = is_host(copy.from) && is_host(copy.to);
  const char* why_not = nullptr;
  if (copy.forced == Route::direct && (copy.from == Side::device || copy.to == Side::device)) {
    why_not = "the CPU does not reach this device memory";
  } else if (host_to_host &&
             (copy.forced == Route::driver || (copy.forced == Route::staged && !device.runs_host_work))) {
    why_not = "both ends are host memory";
  } else if (copy.forced == Route::staged && !is_host(copy.from) && !is_host(copy.to)) {
    why_not = "neither end is host memory";
  } else if (copy.forced == Route::packed) {
    why_not = "the copy is contiguous";
  }
  if (!why_not) return {copy.forced, "the options force it"};
  refuse_route(device, copy.forced, why_not);
}

}  // namespace

void refuse_route(const Description& device, Route forced, const char* why) {
  fail(Code::unsupported, "the ", name_of(forced), " route cannot carry this copy on ", device.name, ": ", why);
}

bool runs_inline(const Description& device, Size bytes) { return bytes <= run_inline_up_to && !device.runs_late; }

RouteChoice choose_route(const Description& device, const CopyFacts& copy) {
  if (copy.forced != Route::none) return forced_route(device, copy);
  const bool has_ring = device.stages();
  if (has_ring && copy.timing == Timing::source_read && copy.stream_busy && copy.bytes <= overtake_up_to &&
      (!is_host(copy.to) || device.runs_host_work)) {
    return {Route::staged, "the stream is busy, and staging frees the source at once"};
  }
  const bool host_to_host = is_host(copy.from) && is_host(copy.to);
  if (host_to_host || (copy.from != Side::device && copy.to != Side::device && copy.bytes <= device.direct_up_to)) {
    const bool would_block = copy.timing == Timing::queued && !device.runs_host_work &&
                             (copy.stream_busy || !runs_inline(device, copy.bytes));
    if (would_block && !host_to_host) {
      return {Route::driver, "only the driver can queue this copy"};
    }
    return {Route::direct, "the CPU reaches both ends"};
  }
  if (copy.from == Side::pinned || copy.to == Side::pinned) return {Route::driver, "the host memory is pinned"};
  if (!is_host(copy.from) && !is_host(copy.to)) return {Route::driver, "both ends are device memory"};
  if (copy.timing == Timing::queued && device.queues_pageable) {
    return {Route::driver, "the driver copies borrowed memory in stream order"};
  }
  if (!has_ring) return {Route::driver, "on this device staging would only add a copy"};
  if (copy.bytes >= (is_host(copy.from) ? device.stage_uploads_from : device.stage_downloads_from)) {
    return {Route::staged, "the host memory is pageable"};
  }
  return {Route::driver, "the copy is too small to gain from staging"};
}

}  // namespace mfy
