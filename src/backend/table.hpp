// The one table of back ends. Outside it and its own folder, no code names one.
#pragma once

#include "backend/backend.hpp"

namespace mfy {

struct BackendEntry {
  Api api;
  const char* name;  // opens its devices
  Driver& (*driver)();
  bool is_vendors;      // its driver is a vendor's library, which does not survive a fork
  bool is_default;      // `Device::open()` takes the first of these that has a device
  bool has_null_queue;  // a null handle names one of its native queues
};

inline constexpr Size backend_count = 5;

/// In the order that their devices are listed.
extern const std::array<BackendEntry, backend_count> backends;

/// Null if no back end has that number in the C API.
const BackendEntry* find_backend(std::int32_t number);
inline const BackendEntry& entry_of(Api api) { return *find_backend(static_cast<std::int32_t>(api)); }
inline const char* name_of(Api api) { return entry_of(api).name; }

/// "OpenCL C source"
const char* name_of(KernelForm form);

}  // namespace mfy
