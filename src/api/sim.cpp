// The entry points of memferry/c/sim.h.
#include <memferry/c/sim.h>

#include "api/boundary.hpp"
#include "backend/sim/sim_backend.hpp"
#include "buffer/native.hpp"

using namespace mfy;

struct mfy_sim_hold {
  Ref<Stream> stream;
  std::shared_ptr<Gate> gate;
};

namespace {

static_assert(static_cast<int>(Fault::execution) == MFY_SIM_FAULT_EXECUTION &&
              static_cast<int>(Checks::strict) == MFY_SIM_CHECKS_STRICT &&
              static_cast<int>(SimSharing::private_copy) == MFY_SIM_SHARING_PRIVATE_COPY);

constexpr Size longest_latency_ns = 60'000'000'000;

SimBackend& sim_of(Device& device) {
  check_api(device, Api::sim);
  return static_cast<SimBackend&>(*device.backend());
}

}  // namespace

mfy_status mfy_sim_hold_create(mfy_stream* stream, mfy_sim_hold** hold) {
  return api_call([&] {
    mfy_sim_hold*& result = required(hold, "the hold to fill in");
    Stream& held = from_c(stream);
    sim_of(held.device());
    auto made = std::make_unique<mfy_sim_hold>(mfy_sim_hold{Ref(held), std::make_shared<Gate>()});
    held.submit({}, [&](Queue& queue, Tick) { queue.wait(made->gate); });
    result = made.release();
  });
}

void mfy_sim_hold_release(mfy_sim_hold* hold) {
  if (!hold || hold->stream->device().is_inherited()) return;
  hold->gate->open();
  end_when_safe([](void* given) { delete static_cast<mfy_sim_hold*>(given); }, hold);
}

mfy_status mfy_sim_inject(mfy_device* device, mfy_sim_fault fault, uint64_t skip, uint64_t count) {
  return api_query([&] {
    const Fault kind = enum_from_c(fault, Fault::allocation, Fault::execution, "mfy_sim_fault");
    sim_of(from_c(device)).state().inject(kind, skip, count);
  });
}

mfy_status mfy_sim_configure(mfy_device* device, const mfy_sim_options* options) {
  return api_query([&] {
    SimBackend& sim = sim_of(from_c(device));
    const mfy_sim_options given = read_struct(options);
    const Checks checks = enum_from_c(given.checks, Checks::unavailable, Checks::strict, "mfy_sim_checks");
    if (given.link_latency_ns > longest_latency_ns) {
      fail(Code::out_of_range, "the link's latency is ", given.link_latency_ns, " ns, and may be a minute at most");
    }
    if (given.link_bytes_per_second == 0 && (given.link_latency_ns != 0 || given.link_keeps_time_only)) {
      fail(Code::invalid_argument, "the link has no rate; give one, or unlimited");
    }
    if (given.sharing != MFY_SIM_SHARING_UNCHANGED) {
      sim.set_sharing(enum_from_c(given.sharing, SimSharing::none, SimSharing::private_copy, "mfy_sim_sharing"));
    }
    if (given.checks != MFY_SIM_CHECKS_UNCHANGED) sim.set_checks(checks);
    if (given.link_bytes_per_second != 0) {
      sim.state().link.configure(
          {given.link_bytes_per_second, timeout_from_c(given.link_latency_ns), given.link_keeps_time_only});
    }
    if (given.max_registration != 0) sim.state().max_registration = given.max_registration;
  });
}

mfy_status mfy_sim_get_counts(mfy_device* device, mfy_sim_counts* counts) {
  return api_query([&] {
    const SimState& state = sim_of(from_c(device)).state();
    write_struct(counts, {0, state.allocations, state.frees, state.registrations, state.unregistrations,
                          state.commands_queued, state.commands_run, state.events, state.waits});
  });
}
