/* Control of the sim device, for tests. Each call fails with MFY_ERROR_INVALID_ARGUMENT on another device. */
#ifndef MEMFERRY_C_SIM_H
#define MEMFERRY_C_SIM_H

#include <memferry/c/stream.h>

MFY_BEGIN

typedef struct mfy_sim_hold mfy_sim_hold;

/** Work queued from now on does not run until the hold is released; whoever waits for it blocks. */
MFY_API mfy_status mfy_sim_hold_create(mfy_stream* stream, mfy_sim_hold** hold);
MFY_API void mfy_sim_hold_release(mfy_sim_hold* hold);

typedef int32_t mfy_sim_fault;
enum {
  MFY_SIM_FAULT_ALLOCATION = 1,   /* the driver is out of memory */
  MFY_SIM_FAULT_REGISTRATION = 2, /* it refuses to pin */
  MFY_SIM_FAULT_SUBMISSION = 3,   /* it refuses a command, and the stream stays usable */
  MFY_SIM_FAULT_EXECUTION = 4     /* a command fails when it runs, and so does its stream */
};

/** Lets `skip` operations of that kind through, then fails `count` of them. Replaces the earlier rule for that kind. */
MFY_API mfy_status mfy_sim_inject(mfy_device* device, mfy_sim_fault fault, uint64_t skip, uint64_t count);

typedef int32_t mfy_sim_sharing;
enum {
  MFY_SIM_SHARING_UNCHANGED = 0,
  MFY_SIM_SHARING_NONE = 1,        /* imports need a twin; the default, unless MEMFERRY_SIM_SHARING is set */
  MFY_SIM_SHARING_COHERENT = 2,    /* it shares pinned memory across its bus, as a CUDA card does */
  MFY_SIM_SHARING_PRIVATE_COPY = 3 /* it claims to share and keeps a copy, as OpenCL allows */
};

/** What the checker reports as MFY_ERROR_MISUSE. */
typedef int32_t mfy_sim_checks;
enum {
  MFY_SIM_CHECKS_UNCHANGED = 0,
  MFY_SIM_CHECKS_OFF = 1,
  MFY_SIM_CHECKS_ON = 2,    /* the default, unless MEMFERRY_SIM_CHECKS is set */
  MFY_SIM_CHECKS_STRICT = 3 /* also a read of device memory that is only partly written */
};

typedef struct mfy_sim_options {
  uint64_t struct_size;
  uint64_t max_registration; /* larger ones are refused; 0 leaves it unchanged */
  mfy_sim_sharing sharing;
  mfy_sim_checks checks; /* change it only while no work is queued */
  /* The link to the host. A rate of 0 leaves all three unchanged; UINT64_MAX takes no time, as by default. Each
   * direction carries one copy at a time, which starts `link_latency_ns` after it was queued at the earliest. */
  uint64_t link_bytes_per_second;
  uint64_t link_latency_ns;
  bool link_keeps_time_only; /* for timing: no bytes cross it, so it costs no CPU */
  uint8_t reserved[7];
} mfy_sim_options;

/** Lasts until the device closes. No other thread may be using the device. */
MFY_API mfy_status mfy_sim_configure(mfy_device* device, const mfy_sim_options* options);

/** What sim's driver has been asked since the device was opened. */
typedef struct mfy_sim_counts {
  uint64_t struct_size;
  uint64_t allocations, frees;
  uint64_t registrations, unregistrations;
  uint64_t commands_queued, commands_run; /* copies, fills, kernels and host functions */
  uint64_t events;
  uint64_t waits; /* of one stream for another, or for a hold */
} mfy_sim_counts;

MFY_API mfy_status mfy_sim_get_counts(mfy_device* device, mfy_sim_counts* counts);

MFY_END

#endif
