// Which route a contiguous copy takes. A pure function, so it is tested without a device.
#pragma once

#include "backend/description.hpp"
#include "device/route.hpp"

namespace mfy {

/// The memory at one end of a copy, as the stream's device sees it.
enum class Side {
  pageable,  // host memory
  pinned,    // host memory that is locked for this device's driver
  shared,    // device memory that the CPU reaches too
  device,
};

constexpr bool is_host(Side side) { return side == Side::pageable || side == Side::pinned; }

struct CopyFacts {
  Side from = Side::pageable;
  Side to = Side::device;
  Size bytes = 0;
  Timing timing = Timing::queued;
  bool stream_busy = false;
  Route forced = Route::none;
};

struct RouteChoice {
  Route route;
  const char* reason;
};

/// Fails with unsupported if a forced route cannot run.
RouteChoice choose_route(const Description& device, const CopyFacts& copy);

[[noreturn]] void refuse_route(const Description& device, Route forced, const char* why);

/// Whether queued CPU work of this size is better done at once, when the stream is idle.
bool runs_inline(const Description& device, Size bytes);

}  // namespace mfy
