/* Teams on NVSHMEM 3, of all its PEs. Symmetric memory is device memory. Link NVSHMEM's host library and the CUDA
 * runtime: memferry does not. The PE's CUDA device must be current in every collective call, as for NVSHMEM's own.
 *
 * This adapter compiles and links, but it has never run on a GPU. */
#ifndef MEMFERRY_INTEROP_NVSHMEM_H
#define MEMFERRY_INTEROP_NVSHMEM_H

#include <cuda_runtime.h>
#include <memferry/c/team.h>
#include <nvshmem_host.h>
#include <stdio.h>
#include <string.h>

/* NOLINTBEGIN(modernize-use-nullptr): this is C too */

/* The engine, which is not for users. Its data is room for twice MFY_ENGINE_MAX_VALUES, in the symmetric heap. */

static inline bool mfy_nvshmem_engine_is_running(void* data) {
  (void)data;
  const int status = nvshmemx_init_status();
  return status >= NVSHMEM_STATUS_IS_INITIALIZED && status != NVSHMEM_STATUS_INVALID;
}

static inline mfy_status mfy_nvshmem_engine_close(void* data) {
  nvshmem_free(data);
  return MFY_OK;
}

static inline mfy_status mfy_nvshmem_no_room(void) {
  return mfy_fail(MFY_ERROR_OUT_OF_MEMORY,
                  "its symmetric heap is full; free device memory, or raise NVSHMEM_SYMMETRIC_SIZE");
}

static inline mfy_status mfy_nvshmem_status_of(cudaError_t error) {
  return error == cudaSuccess ? MFY_OK : mfy_fail(MFY_ERROR_DRIVER, cudaGetErrorString(error));
}

static inline mfy_status mfy_nvshmem_engine_allocate(void* data, uint64_t size, uint64_t alignment,
                                                     mfy_heap_block* block) {
  (void)data;
  block->address = nvshmem_align(alignment, size);
  return block->address ? MFY_OK : mfy_nvshmem_no_room();
}

static inline mfy_status mfy_nvshmem_engine_free(void* data, mfy_heap_block block) {
  (void)data;
  nvshmem_free(block.address);
  return MFY_OK;
}

static inline mfy_status mfy_nvshmem_engine_maximum(void* data, int64_t* values, uint64_t count) {
  int64_t* const source = (int64_t*)data;
  int64_t* const target = source + MFY_ENGINE_MAX_VALUES;
  const size_t bytes = count * sizeof *values;
  cudaStream_t stream = cudaStreamPerThread;
  /* A PE whose copy has failed still takes part, so that the others do not wait for ever. */
  cudaError_t error = cudaMemcpyAsync(source, values, bytes, cudaMemcpyHostToDevice, stream);
  nvshmemx_barrier_all_on_stream(stream); /* every PE is done with its last result */
  if (nvshmemx_int64_max_reduce_on_stream(NVSHMEM_TEAM_WORLD, target, source, count, stream) != 0) {
    return mfy_fail(MFY_ERROR_DRIVER, "nvshmemx_int64_max_reduce_on_stream returned an error");
  }
  if (error == cudaSuccess) error = cudaMemcpyAsync(values, target, bytes, cudaMemcpyDeviceToHost, stream);
  if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
  return mfy_nvshmem_status_of(error);
}

/* For users. */

/** Collective. The team is on the CUDA device that is current, which is the one that NVSHMEM has taken.
 *  mfy_symmetric_locate gives the addresses that NVSHMEM's own calls take. */
static inline mfy_status mfy_nvshmem_team_create(mfy_team** team) {
  /* NVSHMEM may put off the rest of its start until the first allocation. */
  if (nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED) {
    return mfy_fail(MFY_ERROR_MISUSE, "NVSHMEM is not running: it has been finalised, or was never started");
  }
  void* const space = nvshmem_malloc(sizeof(int64_t) * 2 * MFY_ENGINE_MAX_VALUES);
  if (!space) return mfy_nvshmem_no_room();
  int ordinal = 0;
  char name[32];
  mfy_device* device = NULL;
  mfy_status status = mfy_nvshmem_status_of(cudaGetDevice(&ordinal));
  snprintf(name, sizeof name, "cuda:%d", ordinal);
  if (status == MFY_OK) status = mfy_device_open(name, &device);
  int64_t failures = status != MFY_OK;
  const mfy_status agreed = mfy_nvshmem_engine_maximum(space, &failures, 1);
  if (status == MFY_OK) status = agreed;
  if (status == MFY_OK && failures) status = mfy_fail(MFY_ERROR_DRIVER, "another PE could not open its CUDA device");
  if (status == MFY_OK) {
    mfy_engine engine;
    memset(&engine, 0, sizeof engine);
    engine.struct_size = sizeof engine;
    engine.name = "NVSHMEM";
    engine.owner.data = space;
    engine.rank = nvshmem_my_pe();
    engine.size = nvshmem_n_pes();
    engine.node_rank = nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE);
    engine.node_size = nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE);
    engine.heap_backend = MFY_BACKEND_CUDA;
    engine.is_running = mfy_nvshmem_engine_is_running;
    engine.close = mfy_nvshmem_engine_close;
    engine.allocate = mfy_nvshmem_engine_allocate;
    engine.free = mfy_nvshmem_engine_free;
    engine.maximum = mfy_nvshmem_engine_maximum;
    status = mfy_team_create(&engine, device, team);
  }
  mfy_device_release(device);
  if (status != MFY_OK) nvshmem_free(space);
  return status;
}

/* NOLINTEND(modernize-use-nullptr) */

#endif
