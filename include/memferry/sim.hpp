// Control of the sim device, for tests. Each call throws invalid_argument on another device.
#pragma once

#include <memferry/c/sim.h>

#include <memferry/device.hpp>
#include <optional>

namespace memferry::sim {

/// Work queued on the stream from now on does not run until this is released or destroyed; whoever waits for it blocks.
class [[nodiscard]] Hold {
 public:
  explicit Hold(const Stream& stream) { detail::check(mfy_sim_hold_create(stream.c_handle(), &hold_)); }
  Hold(Hold&& other) noexcept : hold_(std::exchange(other.hold_, nullptr)) {}
  Hold& operator=(Hold other) noexcept {
    std::swap(hold_, other.hold_);
    return *this;
  }
  ~Hold() { release(); }

  void release() noexcept { mfy_sim_hold_release(std::exchange(hold_, nullptr)); }

 private:
  mfy_sim_hold* hold_ = nullptr;
};

enum class Fault : std::int32_t {
  allocation = MFY_SIM_FAULT_ALLOCATION,      ///< The driver is out of memory.
  registration = MFY_SIM_FAULT_REGISTRATION,  ///< It refuses to pin.
  submission = MFY_SIM_FAULT_SUBMISSION,      ///< It refuses a command, and the stream stays usable.
  execution = MFY_SIM_FAULT_EXECUTION,        ///< A command fails when it runs, and so does its stream.
};

struct Injection {
  std::size_t skip = 0;   ///< Operations of that kind to let through first.
  std::size_t count = 1;  ///< How many then fail; `unlimited` for all, 0 to stop.
};

/// Replaces the earlier rule for that kind of fault.
inline void inject(const Device& device, Fault fault, Injection when = {}) {
  detail::check(mfy_sim_inject(device.c_handle(), static_cast<mfy_sim_fault>(fault), when.skip, when.count));
}

enum class Sharing : std::int32_t {
  unchanged = MFY_SIM_SHARING_UNCHANGED,
  none = MFY_SIM_SHARING_NONE,          ///< Imports need a twin. The default, unless MEMFERRY_SIM_SHARING is set.
  coherent = MFY_SIM_SHARING_COHERENT,  ///< It shares pinned memory across its bus, as a CUDA card does.
  private_copy = MFY_SIM_SHARING_PRIVATE_COPY,  ///< It claims to share and keeps a copy, as OpenCL allows.
};

/// What the checker reports as `misuse`.
enum class Checks : std::int32_t {
  unchanged = MFY_SIM_CHECKS_UNCHANGED,
  off = MFY_SIM_CHECKS_OFF,
  on = MFY_SIM_CHECKS_ON,          ///< The default, unless MEMFERRY_SIM_CHECKS is set.
  strict = MFY_SIM_CHECKS_STRICT,  ///< Also a read of device memory that is only partly written.
};

/// Between the host and the device. Each direction carries one copy at a time.
struct Link {
  std::size_t bytes_per_second = unlimited;
  std::chrono::nanoseconds latency{0};  ///< A copy starts this long after it was queued at the earliest.
  bool keeps_time_only = false;         ///< For timing: no bytes cross it, so it costs no CPU.
};

struct Options {
  Sharing sharing = Sharing::unchanged;
  std::size_t max_registration = 0;   ///< Larger ones are refused; 0 leaves it unchanged.
  Checks checks = Checks::unchanged;  ///< Change it only while no work is queued.
  std::optional<Link> link{};         ///< The same holds for this.
};

/// Lasts until the device closes. No other thread may be using the device.
inline void configure(const Device& device, Options options) {
  auto c = detail::sized<mfy_sim_options>();
  c.sharing = static_cast<mfy_sim_sharing>(options.sharing);
  c.checks = static_cast<mfy_sim_checks>(options.checks);
  c.max_registration = options.max_registration;
  if (options.link) {
    if (options.link->bytes_per_second == 0) throw Error(ErrorCode::invalid_argument, "the link's rate is 0");
    c.link_bytes_per_second = options.link->bytes_per_second;
    c.link_latency_ns = detail::nanoseconds_in(options.link->latency);
    c.link_keeps_time_only = options.link->keeps_time_only;
  }
  detail::check(mfy_sim_configure(device.c_handle(), &c));
}

/// What sim's driver has been asked since the device was opened.
using Counts = mfy_sim_counts;

inline Counts counts(const Device& device) {
  auto c = detail::sized<Counts>();
  detail::check(mfy_sim_get_counts(device.c_handle(), &c));
  return c;
}

}  // namespace memferry::sim
