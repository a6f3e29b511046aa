// The entry points of memferry/c/device.h.
#include "api/boundary.hpp"

using namespace mfy;

namespace {

static_assert(static_cast<int>(Api::hip) == MFY_BACKEND_HIP && static_cast<int>(Api::sim) == MFY_BACKEND_SIM &&
              static_cast<int>(DeviceKind::simulated) == MFY_DEVICE_SIMULATED &&
              static_cast<int>(ImportSupport::fast) == MFY_IMPORT_FAST);

mfy_device_info info_of(const Description& device) {
  mfy_device_info info{};
  write_text(info.name, device.name);
  write_text(info.model, device.model);
  write_text(info.driver, device.driver);
  info.backend = static_cast<mfy_backend>(device.api);
  info.kind = static_cast<mfy_device_kind>(device.kind);
  info.memory_bytes = device.memory_bytes;
  info.max_buffer_bytes = device.max_buffer_bytes;
  info.alignment = device.alignment;
  info.import_alignment = device.import_rule.alignment;
  info.import_size_multiple = device.import_rule.size_multiple;
  info.max_import_bytes = device.import_rule.max_bytes;
  info.import_support = static_cast<mfy_import_support>(device.import_rule.support);
  info.numa_node = device.numa_node;
  info.offers_shared = device.offers_shared;
  info.direct_access = device.direct_access;
  return info;
}

std::vector<const Description*> all_devices() {
  std::vector<const Description*> all;
  for (const BackendEntry& backend : backends) {
    for (const Description& device : report_of(backend.api).devices) all.push_back(&device);
  }
  return all;
}

}  // namespace

mfy_status mfy_device_count(uint64_t* count) {
  return api_call([&] { required(count, "the count to fill in") = all_devices().size(); });
}

mfy_status mfy_device_info_at(uint64_t index, mfy_device_info* info) {
  return api_call([&] {
    const auto all = all_devices();
    if (index >= all.size()) fail(Code::out_of_range, "there is no device ", index, ": there are ", all.size());
    write_struct(info, info_of(*all[index]));
  });
}

mfy_status mfy_backend_check(mfy_backend backend) {
  return api_call([&] { started_driver(api_from_c(backend)); });
}

mfy_status mfy_device_open(const char* name, mfy_device** device) {
  return api_call([&] {
    mfy_device*& result = required(device, "the device to fill in");
    result = to_c(Device::open(find_device(name ? name : "")));
  });
}

mfy_status mfy_device_get_info(mfy_device* device, mfy_device_info* info) {
  return api_query([&] { write_struct(info, info_of(from_c(device).description())); });
}

void mfy_device_retain(mfy_device* device) { retain<Device>(device); }

void mfy_device_release(mfy_device* device) { release<Device>(device); }

const char* mfy_backend_name(mfy_backend backend) {
  const BackendEntry* const entry = find_backend(backend);
  return entry ? entry->name : "unknown";
}

const char* mfy_device_kind_name(mfy_device_kind kind) {
  constexpr std::array names{"unknown", "cpu", "integrated_gpu", "discrete_gpu", "accelerator", "simulated"};
  return names[kind >= MFY_DEVICE_CPU && kind <= MFY_DEVICE_SIMULATED ? static_cast<Size>(kind) : 0];
}
