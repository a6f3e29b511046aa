/* Copies between many pairs of arrays in one call: any memory, any layouts, whole or by blocks. */
#ifndef MEMFERRY_C_MANY_H
#define MEMFERRY_C_MANY_H

#include <memferry/c/tensor.h>

MFY_BEGIN

/** One side of a copy, which is read only during the call. Zero it, and set one of its first three members. */
typedef struct mfy_array {
  mfy_tensor* tensor; /* it has a layout of its own, so nothing else is read */
  mfy_buffer buffer;  /* the lowest element is at its start */
  const void* data;   /* element (0, 0, ...), in host memory; a destination is written all the same */
  mfy_dtype dtype;
  uint32_t rank;
  const uint64_t* shape;
  const int64_t* strides; /* as in mfy_layout; null for row-major without gaps */
} mfy_array;

typedef struct mfy_pair {
  mfy_array source;
  mfy_array destination;
} mfy_pair;

/** Along `axis`, block source[i] goes to block destination[i]. The two shapes may differ in that axis. */
typedef struct mfy_block_indices {
  uint64_t axis;
  uint64_t count;
  const int64_t* source; /* in host memory; null for 0, 1, 2, ... */
  const int64_t* destination;
  /** That side is the same array in every pair, and its first axis is the layers: pair i takes index i of it, and
   * `axis` counts the axes that are left. */
  bool source_is_stacked;
  bool destination_is_stacked;
  uint8_t reserved[6];
} mfy_block_indices;

typedef struct mfy_many_options {
  uint64_t struct_size;
  mfy_route route; /* these three as in mfy_copy_options */
  bool source_ready;
  bool convert;
  bool wait; /* the call ends with mfy_stream_sync, and no interruption leaves it queued on host memory */
  uint8_t reserved[1];
  const mfy_block_indices* blocks; /* of each pair, as of the layers of a paged cache; null for all its elements */
  const char* const* names;        /* what messages call each pair; null for its number */
} mfy_many_options;

/** The two sides of a pair have one shape and type. No destination may overlap another, or any source. All is checked
 *  before a byte is written, and a refusal names the pair. The pairs move in any order, and small ones together.
 *
 *  On return each `data` has been read, or written. What has a tensor or a buffer on both sides may only be queued, as
 *  by mfy_copy. `transfer` may be null; it has the route that carried most bytes, and the bytes of all. */
MFY_API mfy_status mfy_copy_many(mfy_stream* stream, const mfy_pair* pairs, uint64_t count,
                                 const mfy_many_options* options, mfy_transfer* transfer);

/** The same in the background, as one request, and without `wait` or `blocks`: see memferry/c/request.h. */
MFY_API mfy_status mfy_start_copy_many(mfy_stream* stream, const mfy_pair* pairs, uint64_t count,
                                       const mfy_many_options* options, mfy_request** request);

/** Is queued, as mfy_fill: sets each element of a tensor or a buffer with a layout. Its gaps keep their contents. */
MFY_API mfy_status mfy_fill_array(mfy_stream* stream, const mfy_array* array, const void* element,
                                  uint64_t element_size);

MFY_END

#endif
