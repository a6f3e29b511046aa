// What the binary interfaces of CUDA's driver and of HIP have in common. It is declared here so that memferry builds
// with neither toolkit. tests/abi/drivers compares every line with both vendors' headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace mfy::gpu {

using ContextHandle = struct OpaqueContext*;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using Address = std::uint64_t;  // HIP's is a pointer, which is passed in the same way

/// The results that memferry tells apart.
enum class Result : unsigned {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  deinitialized = 4,
  no_device = 100,
  invalid_image = 200,
  no_binary_for_gpu = 209,
  invalid_code = 218,
  invalid_source = 300,
  symbol_not_found = 302,
  initialisation_failed = 303,
  operating_system = 304,
  not_found = 500,
  not_ready = 600,
  launch_out_of_resources = 701,
  peer_access_already_enabled = 704,
  already_registered = 712,
  not_supported = 801,
  capture_unsupported = 900,
  capture_implicit = 906,
  // CUDA's alone.
  stub_library = 34,
  unsupported_ptx_version = 222,
  not_permitted = 800,
  system_not_ready = 802,
  driver_mismatch = 803,
  compatibility_not_supported = 804,
  // HIP's alone.
  invalid_configuration = 9,
};

enum class MemoryType : unsigned { unknown, host, device };
enum class CaptureMode : unsigned { relaxed = 2 };
enum class CaptureStatus : unsigned { none };
enum class FunctionAttribute : unsigned { max_block_threads = 0, max_dynamic_shared_bytes = 8 };
enum class JitOption : unsigned { error_log = 5, error_log_bytes = 6 };
enum class PointerAttribute : unsigned {
  context = 1,
  memory_type = 2,
  device_address = 3,
  host_address = 4,
  is_managed = 8,
  ordinal = 9,
  range_start = 11,
  range_size = 12,
};

inline constexpr std::uintptr_t legacy_stream = 1;
inline constexpr std::uintptr_t per_thread_stream = 2;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned event_untimed = 2;
inline constexpr unsigned managed_global = 1;
// For allocating host memory and for registering it.
inline constexpr unsigned host_portable = 1;
inline constexpr unsigned host_mapped = 2;
inline constexpr unsigned host_read_only = 8;

using StreamCallback = void (*)(StreamHandle, Result status, void* data);

struct Copy2D {
  struct Side {
    std::size_t x = 0, y = 0;
    MemoryType type = MemoryType::unknown;
    void* host = nullptr;
    Address address = 0;
    void* array = nullptr;
    std::size_t pitch = 0;
  };
  Side from, to;
  std::size_t width = 0, height = 0;
};

/// CUDA has a reserved pointer after each array, and HIP has none.
template <std::size_t reserved>
struct Copy3D {
  struct Side {
    std::size_t x = 0, y = 0, z = 0, level = 0;
    MemoryType type = MemoryType::unknown;
    void* host = nullptr;
    Address address = 0;
    std::array<void*, 1 + reserved> array{};
    std::size_t pitch = 0, rows = 0;
  };
  Side from, to;
  std::size_t width = 0, height = 0, depth = 0;
};

/// CUmemcpyAttributes.
struct BatchAttributes {
  int source_order = 1;  // in stream order
  std::array<int, 4> location_hints{};
  unsigned flags = 0;
};

}  // namespace mfy::gpu
