/* Bytes between files and buffers. Files are read, never mapped, so one that shrinks gives an error and no signal.
 *
 * All that can be checked is checked before a byte is written. A read that fails after that, or is cancelled, leaves
 * its destinations partly written. Each message names the file. */
#ifndef MEMFERRY_C_FILE_H
#define MEMFERRY_C_FILE_H

#include <memferry/c/layout.h>
#include <memferry/c/request.h>

MFY_BEGIN

/** `report` is called on the calling thread, under no lock: with `done` 0 at the start, about every 32 MiB, and with
 *  `done` equal to `total` at the end. If it returns false, the call fails with MFY_ERROR_CANCELLED. It must leave the
 *  call's buffers alone. A null `report` means no progress. */
typedef struct mfy_progress {
  bool (*report)(void* data, uint64_t done, uint64_t total);
  void* data;
} mfy_progress;

typedef struct mfy_file_options {
  uint64_t struct_size;
  mfy_progress progress;
  mfy_route route;   /* forces MFY_ROUTE_DIRECT or MFY_ROUTE_STAGED, or fails with MFY_ERROR_UNSUPPORTED */
  mfy_memory memory; /* of the tensors that a load allocates */
  bool direct_io;    /* bypass the page cache with O_DIRECT, where the file system allows it */
  bool convert;      /* a load converts to the type of an `into`, as mfy_copy_options says */
  uint8_t reserved[2];
  /** Unless it is all zero, the type of the tensors that a load allocates for float64, float32, float16 and bfloat16.
   *  It is one of those. Tensors of other types stay as they are. */
  mfy_dtype dtype;
  uint64_t offset; /* where a write that is `in_place` begins */
  /** Unless it is zero, a safetensors save writes a model's folder, in shards of at most this many bytes of tensors. */
  uint64_t max_shard_bytes;
  /** The most that a save in the background copies into its snapshot. Zero is a quarter of the available memory. */
  uint64_t snapshot_bytes;
  bool in_place;           /* mfy_write_file writes into the file as it is, and keeps its other bytes */
  bool skip_sync;          /* a write or a save does not wait for the disk, so a crash of the system may lose it */
  bool through_cache;      /* a large read or write does not choose direct I/O by itself */
  bool skip_snapshot_wait; /* a save in the background returns at once: see mfy_request_wait_for_snapshot */
  uint8_t reserved_2[4];
} mfy_file_options;

/** The `buffer.size` bytes at `offset` in a file, and the buffer that takes them. */
typedef struct mfy_file_range {
  uint64_t offset;
  mfy_buffer buffer;
} mfy_file_range;

/* `transfer` may be null. Buffers may belong to other devices than the stream. */

/** Reads in stream order, and returns when the file has been read. The buffers must not overlap. Fails with
 *  MFY_ERROR_NOT_FOUND if there is no such file, MFY_ERROR_OUT_OF_RANGE for a range past its end, and MFY_ERROR_IO. */
MFY_API mfy_status mfy_read_file(mfy_stream* stream, const char* path, const mfy_file_range* ranges, uint64_t count,
                                 const mfy_file_options* options, mfy_transfer* transfer);

/** Makes the buffers, one after another, the whole contents of the file, and returns when that is on the disk. The file
 *  is replaced atomically: a failure or a kill leaves the old one whole. With `in_place` it is written as by pwrite,
 *  and created if there is none. */
MFY_API mfy_status mfy_write_file(mfy_stream* stream, const char* path, const mfy_buffer* buffers, uint64_t count,
                                  const mfy_file_options* options, mfy_transfer* transfer);

/* The same in the background. The file is opened and everything is checked in the call. The options may have no
 * `progress`: ask the request. A write that is cancelled leaves the old file. */

MFY_API mfy_status mfy_start_read_file(mfy_stream* stream, const char* path, const mfy_file_range* ranges,
                                       uint64_t count, const mfy_file_options* options, mfy_request** request);
MFY_API mfy_status mfy_start_write_file(mfy_stream* stream, const char* path, const mfy_buffer* buffers, uint64_t count,
                                        const mfy_file_options* options, mfy_request** request);

MFY_END

#endif
