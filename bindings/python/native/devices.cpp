// Devices, their limits and statistics, and scratch.
#include <memferry/c/sim.h>

#include "layouts.hpp"
#include "parts.hpp"

namespace binding {
namespace {

nb::object describe(const mfy_device_info& info) {
  return nb::make_tuple(text(info.name), text(info.model), text(info.driver), mfy_backend_name(info.backend),
                        mfy_device_kind_name(info.kind), info.memory_bytes, info.max_buffer_bytes, info.alignment,
                        info.import_support, info.import_alignment, info.import_size_multiple, info.max_import_bytes,
                        info.numa_node, info.offers_shared, info.direct_access);
}

nb::list list_devices() {
  nb::list all;
  const auto count = result_of<std::uint64_t>(mfy_device_count);
  for (std::uint64_t index = 0; index < count; ++index) {
    auto info = sized<mfy_device_info>();
    call(mfy_device_info_at, index, &info);
    all.append(describe(info));
  }
  return all;
}

nb::object device_info(const Device& device) {
  auto info = sized<mfy_device_info>();
  call(mfy_device_get_info, device.get(), &info);
  return describe(info);
}

nb::object device_native(const Device& device, mfy_backend backend) {
  void* context = nullptr;
  void* id = nullptr;
  call(mfy_device_native, device.get(), backend, &context, &id);
  return nb::make_tuple(number_of(context), number_of(id));
}

void set_limits(const Device& device, std::uint64_t memory, std::uint64_t pinned, std::uint64_t staging,
                std::uint64_t cached) {
  const mfy_limits limits{sizeof limits, memory, pinned, staging, cached};
  call_allocating(mfy_device_set_limits, device.get(), &limits);
}

nb::object get_limits(const Device& device) {
  auto limits = sized<mfy_limits>();
  call(mfy_device_get_limits, device.get(), &limits);
  return nb::make_tuple(limits.device_bytes, limits.pinned_bytes, limits.staging_bytes, limits.cached_bytes);
}

nb::object get_stats(const Device& device) {
  auto stats = sized<mfy_stats>();
  call(mfy_device_get_stats, device.get(), &stats);
  const auto pool = [](const mfy_memory_stats& of) {
    return nb::make_tuple(of.live, of.pending, of.cached, of.reserved, of.peak_reserved, of.driver_allocations);
  };
  nb::list routes;
  for (const mfy_route_stats& route : stats.routes) routes.append(nb::make_tuple(route.copies, route.bytes));
  return nb::make_tuple(pool(stats.device), pool(stats.pinned), stats.staging_bytes, routes);
}

nb::object find_pinned(const Device& device, std::uintptr_t address) {
  auto info = sized<mfy_pin_info>();
  bool found = false;
  call(mfy_find_pinned, device.get(), pointer_at(address), &found, &info);
  if (!found) return nb::none();
  return nb::make_tuple(number_of(info.base), info.size, info.device_address, info.users, info.foreign, info.locked,
                        info.read_only, info.why_unlocked ? text(info.why_unlocked) : nb::none());
}

nb::object check_import(const Device& device, std::uintptr_t address, std::uint64_t size) {
  const auto refusal = result_of<mfy_refusal>(mfy_check_import, device.get(), pointer_at(address), size);
  return nb::make_tuple(refusal.reason, refusal.needed, refusal.actual, text(refusal.message));
}

void sim_configure(const Device& device, mfy_sim_sharing sharing, mfy_sim_checks checks, std::uint64_t max_registration,
                   const nb::tuple& link) {
  auto options = sized<mfy_sim_options>();
  options.max_registration = max_registration;
  options.sharing = sharing;
  options.checks = checks;
  options.link_bytes_per_second = nb::cast<std::uint64_t>(link[0]);
  options.link_latency_ns = nb::cast<std::uint64_t>(link[1]);
  options.link_keeps_time_only = nb::cast<bool>(link[2]);
  call(mfy_sim_configure, device.get(), &options);
}

nb::object sim_counts(const Device& device) {
  auto counts = sized<mfy_sim_counts>();
  call(mfy_sim_get_counts, device.get(), &counts);
  return nb::make_tuple(counts.allocations, counts.frees, counts.registrations, counts.unregistrations,
                        counts.commands_queued, counts.commands_run, counts.events, counts.waits);
}

class Scratch {
 public:
  explicit Scratch(mfy_scratch_kind kind) : scratch_{kind, 0} {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    ++drops;
    const WithoutGil unlocked;
    mfy_scratch_release(&scratch_);
  }

  void reserve(const Device& device, std::uint64_t size) {
    call_allocating(mfy_scratch_reserve, &scratch_, device.get(), size);
  }
  std::uint64_t capacity() { return result_of<std::uint64_t>(mfy_scratch_capacity, &scratch_); }
  /// As bytes.
  Tensor side(bool host) {
    Tensor tensor;
    const WithoutGil unlocked;
    mfy_buffer buffer;
    check((host ? mfy_scratch_host_buffer : mfy_scratch_device_buffer)(&scratch_, &buffer));
    create_bytes(buffer, tensor);
    return tensor;
  }

 private:
  mfy_scratch scratch_;
};

}  // namespace

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device").def(nb::init<>());
  module.def("list_devices", list_devices);
  module.def("check_backend", [](mfy_backend backend) { call(mfy_backend_check, backend); });
  module.def("open_device", [](const char* name) { return create<Device>(mfy_device_open, name); });
  module.def("adopt_device", [](mfy_backend backend, std::uintptr_t context, std::uintptr_t id) {
    return create<Device>(mfy_device_adopt, backend, pointer_at(context), pointer_at(id));
  });
  module.def("device_identity", [](const Device& device) { return number_of(device.get()); });
  module.def("device_info", device_info);
  module.def("device_native", device_native);
  module.def("set_limits", set_limits);
  module.def("get_limits", get_limits);
  module.def("get_stats", get_stats);
  module.def("trim_to", [](const Device& device, mfy_memory memory, std::uint64_t bytes) {
    call(mfy_device_trim_to, device.get(), memory, bytes);
  });
  module.def("trim", [](const Device& device) { call(mfy_device_trim, device.get()); });
  module.def("find_pinned", find_pinned);
  module.def("check_import", check_import);
  module.def("sim_configure", sim_configure);
  module.def("sim_counts", sim_counts);
  module.def("sim_inject", [](const Device& device, mfy_sim_fault fault, std::uint64_t skip, std::uint64_t count) {
    call(mfy_sim_inject, device.get(), fault, skip, count);
  });

  nb::class_<Scratch>(module, "Scratch")
      .def(nb::init<mfy_scratch_kind>())
      .def("reserve", &Scratch::reserve)
      .def("capacity", &Scratch::capacity)
      .def("side", &Scratch::side);
  module.def("release_scratch", [](const Device& device) { call(mfy_device_release_scratch, device.get()); });
}

}  // namespace binding
