/* Caps on a device's memory, and what it holds now. */
#ifndef MEMFERRY_C_LIMITS_H
#define MEMFERRY_C_LIMITS_H

#include <memferry/c/copy.h>

MFY_BEGIN

#define MFY_UNLIMITED UINT64_MAX
/** A limit of no bytes at all, as 0 leaves a limit unchanged. */
#define MFY_LIMIT_ZERO (UINT64_MAX - 1)

typedef struct mfy_limits {
  uint64_t struct_size;
  uint64_t device_bytes;  /* device and shared memory; unlimited by default */
  uint64_t pinned_bytes;  /* pinned allocations, pins and staging; unlimited by default */
  uint64_t staging_bytes; /* 64 MiB by default */
  uint64_t cached_bytes; /* what each pool may keep unused; by default a quarter of the device's or the host's memory */
} mfy_limits;

/** Fails with MFY_ERROR_OVER_BUDGET if a cap is below what is live. */
MFY_API mfy_status mfy_device_set_limits(mfy_device* device, const mfy_limits* limits);
MFY_API mfy_status mfy_device_get_limits(mfy_device* device, mfy_limits* limits);

/** In bytes. live + pending + cached = reserved. */
typedef struct mfy_memory_stats {
  uint64_t live;    /* has a handle */
  uint64_t pending; /* dropped, but queued work may still use it */
  uint64_t cached;  /* free for reuse */
  uint64_t reserved;
  uint64_t peak_reserved;
  uint64_t driver_allocations; /* a count, since the device was opened */
} mfy_memory_stats;

typedef struct mfy_route_stats {
  uint64_t copies;
  uint64_t bytes;
} mfy_route_stats;

typedef struct mfy_stats {
  uint64_t struct_size;
  mfy_memory_stats device;
  mfy_memory_stats pinned;
  uint64_t staging_bytes;    /* part of pinned.reserved */
  mfy_route_stats routes[8]; /* by mfy_route, for this device's streams */
} mfy_stats;

/** Never waits. */
MFY_API mfy_status mfy_device_get_stats(mfy_device* device, mfy_stats* stats);

/** Gives the driver back all cached memory, except for free parts of slabs that are still in use. Does not wait for
 *  queued work, though a driver may when it frees memory. */
MFY_API mfy_status mfy_device_trim(mfy_device* device);
/** Gives back only cached memory of that kind, the oldest first, until at most `reserved_bytes` are reserved. */
MFY_API mfy_status mfy_device_trim_to(mfy_device* device, mfy_memory memory, uint64_t reserved_bytes);

MFY_END

#endif
