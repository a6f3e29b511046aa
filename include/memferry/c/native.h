/* The driver's own objects, untyped. interop/opencl.h, cuda.h and hip.h give them their types. */
#ifndef MEMFERRY_C_NATIVE_H
#define MEMFERRY_C_NATIVE_H

#include <memferry/c/buffer.h>

MFY_BEGIN

/* Each call that takes a back end fails with MFY_ERROR_INVALID_ARGUMENT on a device of another. A handle that is handed
 * out lives as long as the memferry handle that it came from. One that is adopted is never destroyed. */

/** OpenCL: the cl_context and the cl_device_id. CUDA: the primary CUcontext, and the CUdevice as an integer.
 *  HIP: null, and the device's number. */
MFY_API mfy_status mfy_device_native(mfy_device* device, mfy_backend backend, void** context, void** native_device);

/** The cl_command_queue or CUstream. What you queue there is ordered with memferry's work. From now on the stream is
 *  never presumed idle, so its small copies each cost a call to the driver. */
MFY_API mfy_status mfy_stream_native(mfy_stream* stream, mfy_backend backend, void** queue);
/** The same, for a while: `queue` may be used until the matching mfy_stream_end_native, as to order a DLPack producer.
 *  What you queue meanwhile keeps its order, and must not write host memory that a later upload reads. Afterwards the
 *  stream is memferry's alone again, so its uploads need not wait for work that it cannot see. */
MFY_API mfy_status mfy_stream_begin_native(mfy_stream* stream, mfy_backend backend, void** queue);
MFY_API mfy_status mfy_stream_end_native(mfy_stream* stream);

/** The cl_event or CUevent. */
MFY_API mfy_status mfy_event_native(mfy_event* event, mfy_backend backend, void** native_event);

/** Holds the stream's later work until your cl_event or CUevent. Returns when that is queued. */
MFY_API mfy_status mfy_stream_wait_native(mfy_stream* stream, mfy_backend backend, void* native_event);

typedef struct mfy_native_buffer {
  void* handle;    /* OpenCL: the cl_mem. Elsewhere: the address of the buffer's first byte. */
  uint64_t offset; /* of the first byte from `handle`; 0 wherever the handle is an address */
} mfy_native_buffer;

/** Lends a buffer to work that you queue on this stream yourself. Hold the buffer until that work is queued: its memory
 *  is then not reused before the work is done. A host buffer is lent only where the device can address it. */
MFY_API mfy_status mfy_stream_native_buffer(mfy_stream* stream, mfy_buffer buffer, bool read_only,
                                            mfy_native_buffer* native);

/** The same as a new OpenCL sub-buffer, which you release. The slice must have the device's alignment. */
MFY_API mfy_status mfy_stream_native_slice(mfy_stream* stream, mfy_buffer buffer, bool read_only, void** sub_buffer);

/** For memory that you hand to a library which may use it on any stream, and lets go of it as soon as that is queued.
 *  After its last release it is not reused before all the work that the driver has by then is done. */
MFY_API mfy_status mfy_buffer_lend_to_any_stream(mfy_buffer buffer);

typedef struct mfy_adopt_options {
  uint64_t struct_size;
  mfy_owner owner;
  bool read_only; /* memory */
  uint8_t reserved[7];
} mfy_adopt_options;

/** A device in your cl_context; the same one each time. `native_device` may be null if the context has only one. CUDA
 *  needs no such call, as memferry uses the primary context. */
MFY_API mfy_status mfy_device_adopt(mfy_backend backend, void* context, void* native_device, mfy_device** device);

/** A stream on your in-order cl_command_queue, or your CUstream, which may be a default stream. */
MFY_API mfy_status mfy_stream_adopt(mfy_device* device, mfy_backend backend, void* queue,
                                    const mfy_adopt_options* options, mfy_stream** stream);

/** Waits for the stream, then never touches its queue again. Later calls on it give MFY_ERROR_MISUSE. */
MFY_API mfy_status mfy_stream_detach(mfy_stream* stream);

/** A buffer over the first `size` bytes of your cl_mem, or at your device pointer; 0 takes all that there is. Without
 * an owner, its last release waits for queued work. */
MFY_API mfy_status mfy_buffer_adopt(mfy_device* device, mfy_backend backend, void* memory, uint64_t size,
                                    const mfy_adopt_options* options, mfy_buffer* buffer);

MFY_END

#endif
