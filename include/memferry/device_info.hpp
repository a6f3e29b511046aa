// Listing and describing devices.
#pragma once

#include <memferry/c/device.h>

#include <memferry/detail/handle.hpp>

#include <optional>
#include <vector>

namespace memferry {

enum class Backend : std::int32_t {
  host = MFY_BACKEND_HOST,
  sim = MFY_BACKEND_SIM,
  opencl = MFY_BACKEND_OPENCL,
  cuda = MFY_BACKEND_CUDA,
  hip = MFY_BACKEND_HIP,
};

enum class DeviceKind : std::int32_t {
  cpu = MFY_DEVICE_CPU,
  integrated_gpu = MFY_DEVICE_INTEGRATED_GPU,
  discrete_gpu = MFY_DEVICE_DISCRETE_GPU,
  accelerator = MFY_DEVICE_ACCELERATOR,
  simulated = MFY_DEVICE_SIMULATED,
};

/// Whether a device can work on your host memory in place. `slow` means across a bus.
enum class ImportSupport : std::int32_t { none = MFY_IMPORT_NONE, slow = MFY_IMPORT_SLOW, fast = MFY_IMPORT_FAST };

inline std::string_view to_string(Backend backend) { return mfy_backend_name(static_cast<mfy_backend>(backend)); }
inline std::string_view to_string(DeviceKind kind) { return mfy_device_kind_name(static_cast<mfy_device_kind>(kind)); }
inline std::ostream& operator<<(std::ostream& out, Backend backend) { return out << to_string(backend); }
inline std::ostream& operator<<(std::ostream& out, DeviceKind kind) { return out << to_string(kind); }

struct DeviceInfo {
  std::string name{};  ///< What Device::open takes.
  std::string model{};
  std::string driver{};  ///< With its version.
  Backend backend = Backend::host;
  DeviceKind kind = DeviceKind::cpu;
  std::size_t memory_bytes = 0;
  std::size_t max_buffer_bytes = 0;
  std::size_t alignment = 1;  ///< Of fresh Buffers; on OpenCL, also of slices given to kernels.
  ImportSupport import_support = ImportSupport::none;
  std::size_t import_alignment = 1;
  std::size_t import_size_multiple = 1;
  std::size_t max_import_bytes = SIZE_MAX;
  int numa_node = -1;          ///< -1 if unknown.
  bool offers_shared = false;  ///< Memory::shared can be allocated.
  bool direct_access = false;  ///< The CPU reaches Memory::device too, so copies take the direct route.
};

namespace detail {

inline DeviceInfo from_c(const mfy_device_info& c) {
  return {c.name,
          c.model,
          c.driver,
          static_cast<Backend>(c.backend),
          static_cast<DeviceKind>(c.kind),
          c.memory_bytes,
          c.max_buffer_bytes,
          c.alignment,
          static_cast<ImportSupport>(c.import_support),
          c.import_alignment,
          c.import_size_multiple,
          c.max_import_bytes,
          c.numa_node,
          c.offers_shared,
          c.direct_access};
}

}  // namespace detail

/// Every device, in the order CUDA, HIP, OpenCL (GPUs first), host, sim. Starts every driver; a missing one is no
/// error.
inline std::vector<DeviceInfo> devices() {
  std::uint64_t count = 0;
  detail::check(mfy_device_count(&count));
  std::vector<DeviceInfo> all;
  for (std::uint64_t index = 0; index < count; ++index) {
    auto info = detail::sized<mfy_device_info>();
    detail::check(mfy_device_info_at(index, &info));
    all.push_back(detail::from_c(info));
  }
  return all;
}

/// Why a back end has no devices, and what to install; nothing if it has some.
inline std::optional<std::string> why_absent(Backend backend) {
  if (mfy_backend_check(static_cast<mfy_backend>(backend)) == MFY_OK) return std::nullopt;
  return mfy_last_error();
}

}  // namespace memferry
