/* Teams of ranks, and their symmetric memory.
 *
 * A collective call is made by every rank, in the same order, and waits for them all. The ranks first agree: if their
 * arguments differ or one of them fails, all get an error and nothing has changed. After mfy_team_close, or once the
 * engine has been finalised, every call that needs the engine gives MFY_ERROR_MISUSE. */
#ifndef MEMFERRY_C_TEAM_H
#define MEMFERRY_C_TEAM_H

#include <memferry/c/engine.h>
#include <memferry/c/scratch.h>

MFY_BEGIN

typedef struct mfy_team mfy_team;

/** Like mfy_device_open, but where the name has no number, it deals the devices that are of the same kind as the first
 *  out to the ranks of a node in turn. */
MFY_API mfy_status mfy_device_open_for_rank(const char* name, int32_t node_rank, mfy_device** device);

/** Collective. A null `device` takes the default one for this rank's place on its node. A null `engine` makes a team of
 *  one rank, whose symmetric memory is ordinary device memory. */
MFY_API mfy_status mfy_team_create(const mfy_engine* engine, mfy_device* device, mfy_team** team);
MFY_API void mfy_team_retain(mfy_team* team);
/** Never collective. Unless the team was closed, the engine keeps its symmetric memory until it is finalised. */
MFY_API void mfy_team_release(mfy_team* team);

/** Collective: finishes the messages whose requests were released, then frees all symmetric memory and scratch. Call it
 *  before the engine is finalised; a repeat does nothing. MFY_ERROR_BUSY if any rank still has a reference to that
 *  memory, or to an unfinished request. MFY_ERROR_MISUSE if a message has been started at only one of its ends. */
MFY_API mfy_status mfy_team_close(mfy_team* team);

typedef struct mfy_team_info {
  uint64_t struct_size;
  char engine[64];    /* its name; "none" without one */
  mfy_device* device; /* on the team's reference */
  int32_t rank, size;
  int32_t node_rank, node_size;
  mfy_memory symmetric_memory; /* pinned or device */
  bool has_messages;           /* memferry/c/message.h works */
  uint8_t reserved[3];
} mfy_team_info;

MFY_API mfy_status mfy_team_get_info(mfy_team* team, mfy_team_info* info);

/** Collective. It does not wait for any stream. */
MFY_API mfy_status mfy_team_barrier(mfy_team* team);

/** Collective: `count` times `element_size` bytes on each rank, not cleared. Once all ranks have released it, their
 *  next collective call frees it. */
MFY_API mfy_status mfy_symmetric_allocate(mfy_team* team, uint64_t count, uint64_t element_size, mfy_buffer* buffer);

/** Collective: waits for the queued work on the whole buffer, frees it, and leaves `buffer` empty. MFY_ERROR_BUSY if
 *  any rank has another reference to it. Complete your own puts and gets first. */
MFY_API mfy_status mfy_symmetric_free(mfy_team* team, mfy_buffer* buffer);

typedef struct mfy_symmetric_place {
  uint64_t struct_size;
  void* address;   /* of the buffer's first byte, as the engine's calls take it; null on a device without addresses */
  void* handle;    /* of its mfy_heap_block */
  uint64_t offset; /* of the first byte in that block */
} mfy_symmetric_place;

/** Where a symmetric buffer, or a slice of one, lies. Never waits. MFY_ERROR_INVALID_ARGUMENT for other memory. */
MFY_API mfy_status mfy_symmetric_locate(mfy_team* team, mfy_buffer buffer, mfy_symmetric_place* place);

/** Collective: binds a symmetric scratch to the team, and grows it to the largest `size` of any rank without keeping
 *  the contents. From then on mfy_scratch_reserve does the same. Growth waits for the queued work on the old storage,
 *  and gives MFY_ERROR_BUSY if any rank has a reference to it. */
MFY_API mfy_status mfy_team_reserve_scratch(mfy_team* team, mfy_scratch* scratch, uint64_t size);

/** Collective: frees the storage of all the team's scratch, oldest first, under the same rules. Each can grow again. */
MFY_API mfy_status mfy_team_release_scratch(mfy_team* team);

MFY_END

#endif
