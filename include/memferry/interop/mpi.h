/* Teams on MPI 3.0 or later. Symmetric memory is the memory of a window. Link your MPI library: memferry does not. */
#ifndef MEMFERRY_INTEROP_MPI_H
#define MEMFERRY_INTEROP_MPI_H

#include <memferry/c/message.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(modernize-use-nullptr, bugprone-sizeof-expression): this is C too, and MPI's handles may be pointers */

/* The engine, which is not for users. Its data is the team's own communicator, and a ticket is an MPI_Request. */

/** MPI aligns a window as it likes, so each rank skips to a page. The numbers of bytes skipped follow this struct. */
typedef struct mfy_mpi_block {
  MPI_Win window;
} mfy_mpi_block;

static inline int* mfy_mpi_skips(void* block) { return (int*)((mfy_mpi_block*)block + 1); }

static inline MPI_Comm mfy_mpi_comm_in(void* data) {
  MPI_Comm comm;
  memcpy(&comm, &data, sizeof comm);
  return comm;
}

static inline mfy_status mfy_mpi_status_of(int code) {
  if (code == MPI_SUCCESS) return MFY_OK;
  char message[MPI_MAX_ERROR_STRING] = "";
  int length = 0, kind = 0;
  MPI_Error_string(code, message, &length);
  MPI_Error_class(code, &kind);
  return mfy_fail(kind == MPI_ERR_NO_MEM ? MFY_ERROR_OUT_OF_MEMORY : MFY_ERROR_DRIVER, message);
}

static inline mfy_status mfy_mpi_started(int code, const MPI_Request* request, uint64_t* ticket) {
  memcpy(ticket, request, sizeof *request);
  return mfy_mpi_status_of(code);
}

static inline bool mfy_mpi_engine_is_running(void* data) {
  (void)data;
  int started = 0, ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started && !ended;
}

static inline mfy_status mfy_mpi_engine_close(void* data) {
  MPI_Comm comm = mfy_mpi_comm_in(data);
  return mfy_mpi_status_of(MPI_Comm_free(&comm));
}

static inline mfy_status mfy_mpi_check_comm(MPI_Comm comm) {
  if (!mfy_mpi_engine_is_running(NULL)) {
    return mfy_fail(MFY_ERROR_MISUSE, "MPI is not running: it has been finalised, or MPI_Init was never called");
  }
  int joins_two_groups = 0;
  if (comm != MPI_COMM_NULL) MPI_Comm_test_inter(comm, &joins_two_groups);
  if (comm == MPI_COMM_NULL || joins_two_groups) {
    return mfy_fail(MFY_ERROR_INVALID_ARGUMENT, "the communicator is null, or an intercommunicator");
  }
  return MFY_OK;
}

static inline mfy_status mfy_mpi_find_node(MPI_Comm comm, int* node_rank, int* node_size) {
  const mfy_status checked = mfy_mpi_check_comm(comm);
  if (checked != MFY_OK) return checked;
  MPI_Comm node = MPI_COMM_NULL;
  const int code = MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  if (code != MPI_SUCCESS) return mfy_mpi_status_of(code);
  MPI_Comm_rank(node, node_rank);
  MPI_Comm_size(node, node_size);
  return mfy_mpi_status_of(MPI_Comm_free(&node));
}

/** Collective. Open MPI 4 gives the ordinary windows of sibling communicators on one node the same backing file. */
static inline int mfy_mpi_create_window(MPI_Comm comm, bool is_one_node, MPI_Aint size, char** base, MPI_Win* window) {
  if (!is_one_node) return MPI_Win_allocate(size, 1, MPI_INFO_NULL, comm, base, window);
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "alloc_shared_noncontig", "true"); /* so that each rank's pages may lie near it */
  const int code = MPI_Win_allocate_shared(size, 1, hints, comm, base, window);
  MPI_Info_free(&hints);
  return code;
}

static inline mfy_status mfy_mpi_allocate_block(MPI_Comm comm, bool is_one_node, uint64_t size, uint64_t alignment,
                                                mfy_heap_block* block) {
  int ranks = 0;
  MPI_Comm_size(comm, &ranks);
  mfy_mpi_block* const kept = (mfy_mpi_block*)malloc(sizeof *kept + (size_t)ranks * sizeof(int));
  int all_have_one = kept != NULL;
  char* base = NULL;
  int skip = 0;
  int code = MPI_Allreduce(MPI_IN_PLACE, &all_have_one, 1, MPI_INT, MPI_LAND, comm);
  if (code == MPI_SUCCESS && !(kept && all_have_one)) code = MPI_ERR_NO_MEM;
  if (code == MPI_SUCCESS) {
    code = mfy_mpi_create_window(comm, is_one_node, (MPI_Aint)(size + alignment), &base, &kept->window);
    skip = (int)((alignment - (uintptr_t)base % alignment) % alignment);
    /* A rank that got no window takes part too, as the others may have one. */
    const int gathered = MPI_Allgather(&skip, 1, MPI_INT, mfy_mpi_skips(kept), 1, MPI_INT, comm);
    if (code == MPI_SUCCESS) code = gathered;
  }
  if (code != MPI_SUCCESS) {
    free(kept);
    return mfy_mpi_status_of(code);
  }
  block->address = base + skip;
  block->handle = kept;
  return MFY_OK;
}

static inline mfy_status mfy_mpi_engine_allocate(void* data, uint64_t size, uint64_t alignment, mfy_heap_block* block) {
  return mfy_mpi_allocate_block(mfy_mpi_comm_in(data), false, size, alignment, block);
}

static inline mfy_status mfy_mpi_engine_allocate_on_one_node(void* data, uint64_t size, uint64_t alignment,
                                                             mfy_heap_block* block) {
  return mfy_mpi_allocate_block(mfy_mpi_comm_in(data), true, size, alignment, block);
}

static inline mfy_status mfy_mpi_engine_free(void* data, mfy_heap_block block) {
  (void)data;
  const int code = MPI_Win_free(&((mfy_mpi_block*)block.handle)->window);
  free(block.handle);
  return mfy_mpi_status_of(code);
}

static inline mfy_status mfy_mpi_engine_send(void* data, const void* source, uint64_t size, int32_t to, int32_t tag,
                                             uint64_t* ticket) {
  MPI_Request request = MPI_REQUEST_NULL;
  const int code = MPI_Isend(source, (int)size, MPI_BYTE, to, tag, mfy_mpi_comm_in(data), &request);
  return mfy_mpi_started(code, &request, ticket);
}

static inline mfy_status mfy_mpi_engine_receive(void* data, void* destination, uint64_t size, int32_t from, int32_t tag,
                                                uint64_t* ticket) {
  MPI_Request request = MPI_REQUEST_NULL;
  const int code = MPI_Irecv(destination, (int)size, MPI_BYTE, from, tag, mfy_mpi_comm_in(data), &request);
  return mfy_mpi_started(code, &request, ticket);
}

static inline MPI_Datatype mfy_mpi_type_of(mfy_dtype dtype) {
  const bool is_signed = dtype.code == MFY_DTYPE_INT;
  if (dtype.code == MFY_DTYPE_FLOAT) return dtype.bits == 32 ? MPI_FLOAT : MPI_DOUBLE;
  if (dtype.code == MFY_DTYPE_COMPLEX) return dtype.bits == 64 ? MPI_C_FLOAT_COMPLEX : MPI_C_DOUBLE_COMPLEX;
  if (dtype.bits == 8) return is_signed ? MPI_INT8_T : MPI_UINT8_T;
  if (dtype.bits == 16) return is_signed ? MPI_INT16_T : MPI_UINT16_T;
  if (dtype.bits == 32) return is_signed ? MPI_INT32_T : MPI_UINT32_T;
  return is_signed ? MPI_INT64_T : MPI_UINT64_T;
}

/** Open MPI 4's own sums of such integers saturate in the elements that its vector loops take, and wrap in the rest. */
/* NOLINTNEXTLINE(readability-non-const-parameter): MPI_User_function */
static inline void mfy_mpi_sum_narrow(void* in, void* sums, int* count, MPI_Datatype* type) {
  if (*type == MPI_INT8_T || *type == MPI_UINT8_T) {
    for (int i = 0; i < *count; ++i) ((uint8_t*)sums)[i] = (uint8_t)(((uint8_t*)sums)[i] + ((const uint8_t*)in)[i]);
  } else {
    for (int i = 0; i < *count; ++i) ((uint16_t*)sums)[i] = (uint16_t)(((uint16_t*)sums)[i] + ((const uint16_t*)in)[i]);
  }
}

static inline mfy_status mfy_mpi_engine_all_reduce(void* data, void* values, uint64_t count, mfy_dtype dtype,
                                                   mfy_reduction reduction, uint64_t* ticket) {
  const MPI_Op operations[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
  MPI_Request request = MPI_REQUEST_NULL;
  const bool is_narrow_sum = reduction == MFY_REDUCTION_SUM && dtype.bits <= 16;
  MPI_Op operation = operations[reduction];
  int code = is_narrow_sum ? MPI_Op_create(mfy_mpi_sum_narrow, 1, &operation) : MPI_SUCCESS;
  if (code != MPI_SUCCESS) return mfy_mpi_status_of(code);
  code = MPI_Iallreduce(MPI_IN_PLACE, values, (int)count, mfy_mpi_type_of(dtype), operation, mfy_mpi_comm_in(data),
                        &request);
  if (is_narrow_sum) MPI_Op_free(&operation); /* the reduction keeps it for as long as it needs it */
  return mfy_mpi_started(code, &request, ticket);
}

static inline mfy_status mfy_mpi_engine_test(void* data, uint64_t ticket, bool* done, uint64_t* received) {
  (void)data;
  MPI_Request request;
  MPI_Status status;
  int is_done = 0, count = 0;
  memcpy(&request, &ticket, sizeof request);
  int code = MPI_Test(&request, &is_done, &status);
  if (code == MPI_SUCCESS && is_done && received) {
    code = MPI_Get_count(&status, MPI_BYTE, &count);
    *received = (uint64_t)count;
  }
  *done = is_done != 0;
  return mfy_mpi_status_of(code);
}

/** Collective: this rank's own failure, or else that of another with its number and message. */
static inline mfy_status mfy_mpi_agree(MPI_Comm comm, mfy_status own) {
  int worst[2] = {own, 0}; /* a status and a rank */
  MPI_Comm_rank(comm, &worst[1]);
  char message[512];
  snprintf(message, sizeof message, "rank %d: %s", worst[1], mfy_last_error());
  int code = MPI_Allreduce(MPI_IN_PLACE, worst, 1, MPI_2INT, MPI_MAXLOC, comm);
  if (code == MPI_SUCCESS && worst[0] != MFY_OK) code = MPI_Bcast(message, sizeof message, MPI_CHAR, worst[1], comm);
  if (own != MFY_OK) return own;
  return code == MPI_SUCCESS && worst[0] != MFY_OK ? mfy_fail(worst[0], message) : mfy_mpi_status_of(code);
}

/* For users. */

/** Collective: mfy_device_open_for_rank, for this rank's place among those of `comm` on its node. If it fails on
 *  one rank, it fails on all. */
static inline mfy_status mfy_mpi_open_device(MPI_Comm comm, const char* name, mfy_device** device) {
  int node_rank = 0, node_size = 0;
  mfy_device* opened = NULL;
  mfy_status status = mfy_mpi_find_node(comm, &node_rank, &node_size);
  if (status != MFY_OK) return status;
  status = mfy_mpi_agree(comm, device ? mfy_device_open_for_rank(name, node_rank, &opened)
                                      : mfy_fail(MFY_ERROR_INVALID_ARGUMENT, "the device to fill in is null"));
  if (status == MFY_OK && device) *device = opened;
  if (status != MFY_OK) mfy_device_release(opened);
  return status;
}

typedef struct mfy_mpi_options {
  uint64_t struct_size;
  /* Your MPI sends and receives CUDA device memory, and you keep the device's context current for it. */
  bool cuda_aware;
  bool hip_aware; /* the same for HIP device memory, and the current device */
  uint8_t reserved[6];
} mfy_mpi_options;

/** Collective: a team of the ranks of `comm`, on a duplicate of it. A null `device` takes the default one for this
 *  rank's place on its node. */
static inline mfy_status mfy_mpi_team_create(MPI_Comm comm, mfy_device* device, const mfy_mpi_options* options,
                                             mfy_team** team) {
  mfy_engine engine;
  memset(&engine, 0, sizeof engine);
  mfy_status status = mfy_mpi_find_node(comm, &engine.node_rank, &engine.node_size);
  if (status != MFY_OK) return status;
  int* highest_tag = NULL;
  int has_one = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest_tag, &has_one);
  if (has_one && *highest_tag < MFY_ENGINE_MAX_TAG) {
    return mfy_fail(MFY_ERROR_UNSUPPORTED, "this MPI's MPI_TAG_UB is below MFY_ENGINE_MAX_TAG");
  }
  MPI_Comm own = MPI_COMM_NULL;
  status = mfy_mpi_status_of(MPI_Comm_dup(comm, &own));
  if (status != MFY_OK) return status;
  MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
  MPI_Comm_rank(own, &engine.rank);
  MPI_Comm_size(own, &engine.size);
  memcpy(&engine.owner.data, &own, sizeof own);
  engine.struct_size = sizeof engine;
  engine.name = "MPI";
  engine.message_backend = !options              ? 0
                           : options->cuda_aware ? MFY_BACKEND_CUDA
                           : options->hip_aware  ? MFY_BACKEND_HIP
                                                 : 0;
  engine.no_rank = MPI_PROC_NULL;
  int thread_level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&thread_level);
  /* Only your threads have the device's context current. */
  engine.any_thread = thread_level == MPI_THREAD_MULTIPLE && engine.message_backend == 0;
  engine.is_running = mfy_mpi_engine_is_running;
  engine.close = mfy_mpi_engine_close;
  engine.allocate = engine.node_size == engine.size ? mfy_mpi_engine_allocate_on_one_node : mfy_mpi_engine_allocate;
  engine.free = mfy_mpi_engine_free;
  engine.send = mfy_mpi_engine_send;
  engine.receive = mfy_mpi_engine_receive;
  engine.all_reduce = mfy_mpi_engine_all_reduce;
  engine.test = mfy_mpi_engine_test;
  status = mfy_team_create(&engine, device, team);
  if (status != MFY_OK) MPI_Comm_free(&own);
  return status;
}

/** What MPI_Put, MPI_Get and MPI_Accumulate take to reach a symmetric buffer, or a slice of one, on `rank`. The
 *  displacement counts bytes. The window's epochs are yours, and freeing the buffer frees it. Never waits. */
static inline mfy_status mfy_mpi_window(mfy_team* team, mfy_buffer buffer, int rank, MPI_Win* window,
                                        MPI_Aint* displacement) {
  mfy_team_info info;
  mfy_symmetric_place place;
  info.struct_size = sizeof info;
  place.struct_size = sizeof place;
  mfy_status status = mfy_team_get_info(team, &info);
  if (status == MFY_OK) status = mfy_symmetric_locate(team, buffer, &place);
  if (status != MFY_OK) return status;
  if (strcmp(info.engine, "MPI") != 0) return mfy_fail(MFY_ERROR_INVALID_ARGUMENT, "the team is not on MPI");
  if (!place.handle) return mfy_fail(MFY_ERROR_INVALID_ARGUMENT, "the buffer is empty, so it has no window");
  if (rank < 0 || rank >= info.size) return mfy_fail(MFY_ERROR_OUT_OF_RANGE, "the team has no such rank");
  if (!window || !displacement) return mfy_fail(MFY_ERROR_INVALID_ARGUMENT, "a result to fill in is null");
  *window = ((mfy_mpi_block*)place.handle)->window;
  *displacement = mfy_mpi_skips(place.handle)[rank] + (MPI_Aint)place.offset;
  return MFY_OK;
}

/* NOLINTEND(modernize-use-nullptr, bugprone-sizeof-expression) */

#endif
