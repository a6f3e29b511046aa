/* Finding, opening and describing devices. */
#ifndef MEMFERRY_C_DEVICE_H
#define MEMFERRY_C_DEVICE_H

#include <memferry/c/status.h>

MFY_BEGIN

typedef struct mfy_device mfy_device;

typedef int32_t mfy_backend;
enum { MFY_BACKEND_HOST = 1, MFY_BACKEND_SIM = 2, MFY_BACKEND_OPENCL = 3, MFY_BACKEND_CUDA = 4, MFY_BACKEND_HIP = 5 };

typedef int32_t mfy_device_kind;
enum {
  MFY_DEVICE_CPU = 1,
  MFY_DEVICE_INTEGRATED_GPU = 2,
  MFY_DEVICE_DISCRETE_GPU = 3,
  MFY_DEVICE_ACCELERATOR = 4,
  MFY_DEVICE_SIMULATED = 5
};

/** Whether a device can work on your host memory in place. */
typedef int32_t mfy_import_support;
enum { MFY_IMPORT_NONE = 0, MFY_IMPORT_SLOW = 1 /* across a bus */, MFY_IMPORT_FAST = 2 };

typedef struct mfy_device_info {
  uint64_t struct_size;
  char name[64]; /* what mfy_device_open takes */
  char model[256];
  char driver[256]; /* with its version */
  mfy_backend backend;
  mfy_device_kind kind;
  uint64_t memory_bytes;
  uint64_t max_buffer_bytes;
  uint64_t alignment; /* of fresh buffers; on OpenCL, also of slices given to kernels */
  uint64_t import_alignment;
  uint64_t import_size_multiple;
  uint64_t max_import_bytes;
  mfy_import_support import_support;
  int32_t numa_node;  /* -1 if unknown */
  bool offers_shared; /* MFY_MEMORY_SHARED can be allocated */
  bool direct_access; /* the CPU reaches MFY_MEMORY_DEVICE too, so copies take the direct route */
  uint8_t reserved[6];
} mfy_device_info;

/** Counts the devices of all back ends. This starts every driver; one that is missing is no error. */
MFY_API mfy_status mfy_device_count(uint64_t* count);

/** Describes a device without opening it. The order is CUDA, HIP, OpenCL (GPUs first), host, sim. */
MFY_API mfy_status mfy_device_info_at(uint64_t index, mfy_device_info* info);

/** MFY_OK if the back end has devices. Otherwise mfy_last_error says why not, and what to install. */
MFY_API mfy_status mfy_backend_check(mfy_backend backend);

/** Opens "host", "sim", "sim:1", "opencl:1", "cuda:0", "hip" and so on; the same device each time. A null or empty
 *  name takes MEMFERRY_DEVICE, else the first of CUDA, an OpenCL GPU, another OpenCL device and the host. */
MFY_API mfy_status mfy_device_open(const char* name, mfy_device** device);

MFY_API mfy_status mfy_device_get_info(mfy_device* device, mfy_device_info* info);

MFY_API void mfy_device_retain(mfy_device* device);
/** Streams, events and buffers keep their device open. Closing it waits for the work of its streams. */
MFY_API void mfy_device_release(mfy_device* device);

MFY_API const char* mfy_backend_name(mfy_backend backend);
MFY_API const char* mfy_device_kind_name(mfy_device_kind kind);

MFY_END

#endif
