// The structs and numbers of DLPack 1.x, which its major version fixes. The library and its Python extension share
// them, so this includes nothing of either. tests/abi/dlpack/layout.cpp compares them with DLPack's own header.
#pragma once

#include <cstdint>

namespace mfy::dlpack {

enum class DeviceType : std::int32_t {
  none = 0,
  cpu = 1,
  cuda = 2,
  cuda_host = 3,
  opencl = 4,
  rocm = 10,
  rocm_host = 11,
  extension = 12,
  cuda_managed = 13
};

constexpr bool is_pinned_host(DeviceType type) {
  return type == DeviceType::cuda_host || type == DeviceType::rocm_host;
}

/// DLDevice.
struct Where {
  DeviceType type = DeviceType::cpu;
  std::int32_t id = 0;
};

/// DLDataType.
struct DataType {
  std::uint8_t code = 0;
  std::uint8_t bits = 0;
  std::uint16_t lanes = 0;
};

/// DLTensor.
struct Elements {
  void* data = nullptr;
  Where device;
  std::int32_t rank = 0;
  DataType dtype;
  std::int64_t* shape = nullptr;
  std::int64_t* strides = nullptr;  // in elements
  std::uint64_t byte_offset = 0;
};

/// DLManagedTensor, from before DLPack 1.0.
struct Legacy {
  Elements tensor;
  void* context = nullptr;
  void (*deleter)(Legacy*) = nullptr;
};

/// DLManagedTensorVersioned.
struct Managed {
  std::uint32_t major = 1;
  std::uint32_t minor = 1;  // the first with 8-bit floats
  void* context = nullptr;
  void (*deleter)(Managed*) = nullptr;
  std::uint64_t flags = 0;
  Elements tensor;
};

inline constexpr std::uint64_t read_only_flag = 1;
inline constexpr std::uint64_t copied_flag = 2;
inline constexpr std::uint64_t padded_flag = 4;

/// DLPackExchangeAPI: a Python class's functions in C. Each returns 0, or sets a Python exception. None orders streams.
struct ExchangeTable {
  std::uint32_t major;
  std::uint32_t minor;
  const ExchangeTable* older;
  void (*allocate)();
  int (*managed_of)(void* object, Managed** out);
  void (*object_of)();
  int (*elements_of)(void* object, Elements* out);  // may be null
  int (*current_stream)(DeviceType type, std::int32_t id, void** out);
};

}  // namespace mfy::dlpack
