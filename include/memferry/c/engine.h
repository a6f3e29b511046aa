/* What a team needs of the library that connects its ranks. memferry links none: interop/mpi.h, interop/shmem.h and
 * interop/nvshmem.h each fill in this table, and so can you. */
#ifndef MEMFERRY_C_ENGINE_H
#define MEMFERRY_C_ENGINE_H

#include <memferry/c/device.h>
#include <memferry/c/layout.h>

MFY_BEGIN

typedef int32_t mfy_reduction;
enum { MFY_REDUCTION_SUM = 0, MFY_REDUCTION_PRODUCT = 1, MFY_REDUCTION_MINIMUM = 2, MFY_REDUCTION_MAXIMUM = 3 };

/* The most that memferry ever passes to an engine. */
#define MFY_ENGINE_MAX_VALUES 64
#define MFY_ENGINE_MAX_TAG 98303
#define MFY_ENGINE_MAX_BYTES 1073741824

/** One rank's part of an allocation in the engine's symmetric heap. */
typedef struct mfy_heap_block {
  void* address;
  void* handle; /* whatever else the engine keeps for it */
} mfy_heap_block;

/** Each callback gets `owner.data`, and fails with mfy_fail(). A team makes one call at a time, from the thread that is
 *  inside it or has unfinished operations on it. Before a collective call, the ranks have agreed on its arguments. */
typedef struct mfy_engine {
  uint64_t struct_size;
  const char* name; /* such as "MPI"; copied */
  mfy_owner owner;  /* released once the team and its buffers are gone, so it must do nothing collective */
  int32_t rank, size;
  int32_t node_rank, node_size; /* among the ranks of this machine; with a node_size of 0, host names decide */
  mfy_backend heap_backend;     /* the heap is device memory of this back end; 0 for host memory */
  mfy_backend message_backend;  /* send and receive also take device addresses of this back end; 0 for none */
  int32_t no_rank;              /* a negative number that the engine's users know for nobody; 0 for none */
  bool any_thread;              /* memferry's own thread may call it, while yours do */
  uint8_t reserved[3];

  /** False once the engine has been finalised. Unlike the others, it may be called from any thread at any time. May be
   *  null. */
  bool (*is_running)(void* data);
  /** Collective, and the last call: ends what the engine keeps for the team. May be null. */
  mfy_status (*close)(void* data);

  /** Collective. `size` is a multiple of `alignment`, which is the page size. */
  mfy_status (*allocate)(void* data, uint64_t size, uint64_t alignment, mfy_heap_block* block);
  mfy_status (*free)(void* data, mfy_heap_block block);

  /** Collective: replaces each value by the greatest of all ranks. Only for an engine without the four below. */
  mfy_status (*maximum)(void* data, int64_t* values, uint64_t count);

  /* Messages: all four or none. The first three start an operation, and give a ticket for `test`. Messages with one
   * sender and tag meet receives in the order that both were started. No message is longer than its receive. */
  mfy_status (*send)(void* data, const void* source, uint64_t size, int32_t to, int32_t tag, uint64_t* ticket);
  mfy_status (*receive)(void* data, void* destination, uint64_t size, int32_t from, int32_t tag, uint64_t* ticket);
  /** Collective, in place, on host memory. */
  mfy_status (*all_reduce)(void* data, void* values, uint64_t count, mfy_dtype dtype, mfy_reduction reduction,
                           uint64_t* ticket);
  /** Does not wait. A ticket that is done is not used again. `received` is null except for a receive, and then takes
   *  the size of its message. */
  mfy_status (*test)(void* data, uint64_t ticket, bool* done, uint64_t* received);
} mfy_engine;

MFY_END

#endif
