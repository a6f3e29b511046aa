/* Tensors to and from DLPack 1.x, without a copy. Include dlpack/dlpack.h yourself to look inside one. */
#ifndef MEMFERRY_INTEROP_DLPACK_H
#define MEMFERRY_INTEROP_DLPACK_H

#include <memferry/c/tensor.h>

MFY_BEGIN

struct DLManagedTensorVersioned;

typedef struct mfy_dlpack_options {
  uint64_t struct_size;
  bool read_only;
  bool native;    /* export the driver's handle, even where the CPU reaches the memory */
  bool as_device; /* export managed memory as kDLCUDA, for a consumer that knows no other */
  uint8_t reserved[5];
} mfy_dlpack_options;

/** DLPack's device type and number that an export would have. Memory that the CPU reaches without moving it is kDLCPU.
 *  The rest is kDLCUDA, kDLCUDAManaged, kDLROCM, kDLOpenCL (`data` is the cl_mem) or, on sim, kDLExtDev. An empty
 * tensor with no storage counts as device memory of the stream's device. Does not wait. */
MFY_API mfy_status mfy_dlpack_device(mfy_stream* stream, mfy_tensor* tensor, const mfy_dlpack_options* options,
                                     int32_t* type, int32_t* id);

/** The result keeps the present storage alive until its deleter is called. A kDLCPU export waits for the work on the
 *  storage. Any other is lent to `stream` as by mfy_stream_native_buffer: order the consumer's work after that stream,
 *  and before it again ahead of the deleter, or call mfy_buffer_lend_to_any_stream.
 *  Strides that are no whole number of elements are MFY_ERROR_UNSUPPORTED. */
MFY_API mfy_status mfy_dlpack_export(mfy_stream* stream, mfy_tensor* tensor, const mfy_dlpack_options* options,
                                     struct DLManagedTensorVersioned** exported);

/** Host memory is borrowed, or pinned if it is kDLCUDAHost or kDLROCMHost; device memory must be `device`'s, and is
 * adopted. On success the deleter is called as an owner is. After a failure `managed` is still yours. `options` may
 * only set read_only. */
MFY_API mfy_status mfy_dlpack_import(mfy_device* device, struct DLManagedTensorVersioned* managed,
                                     const mfy_dlpack_options* options, mfy_tensor** tensor);

MFY_END

#endif
