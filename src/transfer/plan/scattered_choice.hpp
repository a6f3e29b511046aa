// How a strided or batched copy is carried out. Pure functions, so they are tested without a device.
#pragma once

#include "backend/box.hpp"
#include "transfer/plan/route_choice.hpp"

namespace mfy {

/// What the driver would be given.
struct DriverLoad {
  Size bytes = 0;
  Size runs = 1;
  Size calls = 1;

  /// Drivers fall off a cliff on many narrow rows, and on many small calls.
  bool is_light(const Description& device) const;
};

enum class Method {
  direct,
  driver,
  pack_on_host,    // the CPU gathers into staging slots or scatters from them; the device does its side
  pack_on_device,  // the driver moves the host's side as it lies, and a kernel rearranges it in a workspace
  kernel,          // a kernel reaches both ends
};

struct ScatteredFacts {
  CopyFacts copy;
  DriverLoad load;
  bool host_side_is_light = false;  // the driver could move it to or from dense memory
  bool kernels_reach_host = false;
  bool range_is_pinned = false;  // the host's side is no Buffer, and lies in one registration
};

struct MethodChoice {
  Method method;
  const char* reason;
};

constexpr Route route_of(Method method) {
  return method == Method::direct ? Route::direct : method == Method::driver ? Route::driver : Route::packed;
}

/// Fails with unsupported if a forced route cannot run.
MethodChoice choose_method(const Description& device, const ScatteredFacts& facts);

/// A strided copy as the driver's 2D or 3D copy, once for each run of `outer`.
struct Boxes {
  Box box;
  Strides outer;
};
Boxes boxes_of(const Strides& strides);

}  // namespace mfy
