/* Launching your kernels on buffers. */
#ifndef MEMFERRY_C_KERNEL_H
#define MEMFERRY_C_KERNEL_H

#include <memferry/c/buffer.h>
#include <memferry/c/layout.h>

MFY_BEGIN

typedef struct mfy_kernel mfy_kernel;

typedef struct mfy_grid {
  uint32_t rank;     /* 1 to 3; axes beyond it are ignored */
  uint64_t size[3];  /* work items. On CUDA and HIP, a group size that memferry chooses may add more: test the index. */
  uint64_t group[3]; /* divides `size`; all zero lets memferry or the driver choose */
} mfy_grid;

typedef int32_t mfy_argument_kind;
enum {
  MFY_ARGUMENT_BUFFER = 1,       /* the kernel may write it */
  MFY_ARGUMENT_CONST_BUFFER = 2, /* it only reads it */
  MFY_ARGUMENT_VALUE = 3,
  MFY_ARGUMENT_LOCAL =
      4 /* a __local pointer; on CUDA and HIP no parameter, but dynamic shared memory, 16-byte aligned */
};

/** Or this into the kind of an argument or of a host parameter, to say what its numbers are: an MFY_DTYPE_ code, and
 *  the bits of one. A launch is refused where both types are known, and differ. */
#define MFY_ARGUMENT_OF(code, bits) ((code) << 8 | (bits) << 16)

typedef struct mfy_argument {
  mfy_argument_kind kind;
  mfy_buffer buffer;
  const void* value; /* read during the launch call */
  uint64_t size;     /* of the value, or of the local memory */
} mfy_argument;

/* clang-format off */
#if !defined(__cplusplus) && __STDC_VERSION__ >= 201112L
#define MFY_ARGUMENT_LIKE(value) _Generic((value), \
    float: MFY_ARGUMENT_OF(MFY_DTYPE_FLOAT, 32), double: MFY_ARGUMENT_OF(MFY_DTYPE_FLOAT, 64), \
    int32_t: MFY_ARGUMENT_OF(MFY_DTYPE_INT, 32), int64_t: MFY_ARGUMENT_OF(MFY_DTYPE_INT, 64), \
    uint32_t: MFY_ARGUMENT_OF(MFY_DTYPE_UINT, 32), uint64_t: MFY_ARGUMENT_OF(MFY_DTYPE_UINT, 64), default: 0)
#else
#define MFY_ARGUMENT_LIKE(value) 0
#endif
#define MFY_BUFFER_ARGUMENT(b) {MFY_ARGUMENT_BUFFER, (b), NULL, 0}
#define MFY_CONST_BUFFER_ARGUMENT(b) {MFY_ARGUMENT_CONST_BUFFER, (b), NULL, 0}
#define MFY_VALUE_ARGUMENT(variable) {MFY_ARGUMENT_VALUE | MFY_ARGUMENT_LIKE(variable), {NULL, 0, 0}, &(variable), sizeof(variable)}
#define MFY_LOCAL_ARGUMENT(bytes) {MFY_ARGUMENT_LOCAL, {NULL, 0, 0}, NULL, (bytes)}
/* clang-format on */

/** What a host kernel is given for one argument: the bytes of the buffer, of the value or of the local memory. */
typedef struct mfy_host_argument {
  void* data;
  uint64_t size;
} mfy_host_argument;

/** Called once a launch, for the whole grid, under the rules of mfy_host_function. Unused axes have size 1. */
typedef mfy_status (*mfy_host_kernel)(const mfy_grid* grid, const mfy_host_argument* arguments, void* data);

/** What a host kernel takes, so that a launch can be checked. */
typedef struct mfy_parameter {
  mfy_argument_kind kind;
  uint64_t size; /* of a value, or of one element; 0 for any */
} mfy_parameter;

/** A kernel in any of four forms. Each device takes its own. All is copied. */
typedef struct mfy_kernel_source {
  uint64_t struct_size;
  const char* name;           /* of the __kernel, or of the extern "C" __global__ function */
  const char* opencl;         /* OpenCL C source */
  const char* opencl_options; /* for its compiler */
  const void* cuda;           /* PTX, a cubin or a fatbin */
  uint64_t cuda_size;         /* 0 for PTX that ends in a null character */
  mfy_host_kernel host;       /* for host and sim */
  const mfy_parameter* host_parameters;
  uint64_t host_parameter_count;
  mfy_owner host_owner;    /* its data is passed to `host` */
  const void* hip;         /* HIP source, or a code object */
  uint64_t hip_size;       /* 0 for source that ends in a null character */
  const char* hip_options; /* for hiprtc, with spaces between them */
} mfy_kernel_source;

/** Touches no device. */
MFY_API mfy_status mfy_kernel_create(const mfy_kernel_source* source, mfy_kernel** kernel);
MFY_API void mfy_kernel_retain(mfy_kernel* kernel);
MFY_API void mfy_kernel_release(mfy_kernel* kernel);

/** Builds the kernel for a device now instead of at its first launch. Builds are cached until the device closes. A
 *  failure carries the compiler's log. */
MFY_API mfy_status mfy_kernel_build(mfy_kernel* kernel, mfy_device* device);

/** Returns when it is queued, and keeps its buffers alive. Safe from several threads. */
MFY_API mfy_status mfy_launch(mfy_stream* stream, mfy_kernel* kernel, const mfy_grid* grid,
                              const mfy_argument* arguments, uint64_t argument_count);

MFY_END

#endif
