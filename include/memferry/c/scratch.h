/* Grow-only scratch buffers, which can be statics. */
#ifndef MEMFERRY_C_SCRATCH_H
#define MEMFERRY_C_SCRATCH_H

#include <memferry/c/buffer.h>

MFY_BEGIN

typedef int32_t mfy_scratch_kind;
enum {
  MFY_SCRATCH_PAIRED = 1, /* pinned host and device memory of one size */
  MFY_SCRATCH_DEVICE_ONLY = 2,
  MFY_SCRATCH_SYMMETRIC = 3 /* pinned host and symmetric memory: see team.h. With no team, it is paired. */
};

/** Start it with an initialiser below, and do not copy it. The library keeps no pointer to it. */
typedef struct mfy_scratch {
  mfy_scratch_kind kind;
  uint64_t id;
} mfy_scratch;

/* clang-format off */
#define MFY_SCRATCH_PAIRED_INIT {MFY_SCRATCH_PAIRED, 0}
#define MFY_SCRATCH_DEVICE_ONLY_INIT {MFY_SCRATCH_DEVICE_ONLY, 0}
#define MFY_SCRATCH_SYMMETRIC_INIT {MFY_SCRATCH_SYMMETRIC, 0}
/* clang-format on */

/** Does nothing if `size` fits, and otherwise grows without keeping the contents. Queued work and buffers taken earlier
 *  keep the old storage, and so does the scratch if this fails. The first call binds it to `device` until it is
 *  released; later ones may pass null. */
MFY_API mfy_status mfy_scratch_reserve(mfy_scratch* scratch, mfy_device* device, uint64_t size);

MFY_API mfy_status mfy_scratch_capacity(const mfy_scratch* scratch, uint64_t* capacity);

/** A new reference to one side's whole capacity: release it. A device-only scratch has no host side. */
MFY_API mfy_status mfy_scratch_host_buffer(const mfy_scratch* scratch, mfy_buffer* buffer);
MFY_API mfy_status mfy_scratch_device_buffer(const mfy_scratch* scratch, mfy_buffer* buffer);

/** Frees one scratch. These two can be repeated, and leave each scratch unbound and ready to grow again. The
 *  storage of a team's scratch is freed by the first collective call after all ranks have released it. */
MFY_API void mfy_scratch_release(mfy_scratch* scratch);
/** Frees every scratch of a device, or of all devices if it is null. It leaves symmetric ones alone. */
MFY_API mfy_status mfy_device_release_scratch(mfy_device* device);

MFY_END

#endif
