// Tensors to and from DLPack 1.x, without a copy. Include dlpack/dlpack.h yourself to look inside one.
#pragma once

#include <memferry/interop/dlpack.h>

#include <memferry/detail/native.hpp>

namespace memferry::dlpack {

struct Options {
  bool read_only = false;
  bool native = false;     ///< Export the driver's handle, even where the CPU reaches the memory.
  bool as_device = false;  ///< Export managed memory as kDLCUDA, for a consumer that knows no other.
};

namespace detail {
inline mfy_dlpack_options to_c(Options options) {
  return {sizeof(mfy_dlpack_options), options.read_only, options.native, options.as_device, {}};
}
}  // namespace detail

/// DLPack's device type and number that an export would have. Memory that the CPU reaches without moving it is kDLCPU.
/// The rest is kDLCUDA, kDLCUDAManaged, kDLROCM, kDLOpenCL (`data` is the cl_mem) or, on sim, kDLExtDev. An empty
/// Tensor with no storage counts as device memory of the stream's device.
inline std::pair<std::int32_t, std::int32_t> device_of(const Stream& stream, const Tensor& tensor,
                                                       Options options = {}) {
  const mfy_dlpack_options c = detail::to_c(options);
  std::pair<std::int32_t, std::int32_t> device;
  memferry::detail::check(mfy_dlpack_device(stream.c_handle(), tensor.c_handle(), &c, &device.first, &device.second));
  return device;
}

/// The result keeps the present storage alive until its deleter is called. A kDLCPU export waits for the work on the
/// storage. Any other is lent to `stream` as by Stream::native: order the consumer's work after that stream, and
/// before it again ahead of the deleter, or call Buffer::lend_to_any_stream.
[[nodiscard]] inline DLManagedTensorVersioned* export_tensor(const Stream& stream, const Tensor& tensor,
                                                             Options options = {}) {
  const mfy_dlpack_options c = detail::to_c(options);
  return memferry::detail::result_of<DLManagedTensorVersioned*>(mfy_dlpack_export, stream.c_handle(), tensor.c_handle(),
                                                                &c);
}

/// Host memory is borrowed, or pinned if it is kDLCUDAHost or kDLROCMHost; device memory must be `device`'s, and is
/// adopted. The deleter is called as an owner is released. If this throws, `managed` is still yours.
[[nodiscard]] inline Tensor import_tensor(const Device& device, DLManagedTensorVersioned* managed) {
  return Tensor::from_c(
      memferry::detail::result_of<mfy_tensor*>(mfy_dlpack_import, device.c_handle(), managed, nullptr));
}

}  // namespace memferry::dlpack
