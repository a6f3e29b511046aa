/* Many pieces in one call. The lists are consumed before it returns, and it waits as its namesake in
 * memferry/c/copy.h does. Pieces may be read twice, but those that are written must not overlap each other or any that
 * is read. All are checked before a byte is written. */
#ifndef MEMFERRY_C_BATCH_H
#define MEMFERRY_C_BATCH_H

#include <memferry/c/copy.h>

MFY_BEGIN

/** In elements. */
typedef struct mfy_piece {
  uint64_t source;
  uint64_t destination;
  uint64_t count;
} mfy_piece;

typedef struct mfy_pieces {
  const mfy_piece* list;
  uint64_t count;
  uint64_t element_size;
} mfy_pieces;

MFY_API mfy_status mfy_upload_pieces(mfy_stream* stream, const void* source, uint64_t size, mfy_buffer destination,
                                     mfy_pieces pieces, const mfy_copy_options* options, mfy_transfer* transfer);
MFY_API mfy_status mfy_download_pieces(mfy_stream* stream, mfy_buffer source, void* destination, uint64_t size,
                                       mfy_pieces pieces, const mfy_copy_options* options, mfy_transfer* transfer);
MFY_API mfy_status mfy_copy_pieces(mfy_stream* stream, mfy_buffer source, mfy_buffer destination, mfy_pieces pieces,
                                   const mfy_copy_options* options, mfy_transfer* transfer);

/** Equal blocks by index, as in a paged cache: in each layer, block source_indices[i] goes to destination_indices[i].
 *  Block b of layer l starts at l * layer_stride + b * block_size. */
typedef struct mfy_blocks {
  uint64_t struct_size;
  uint64_t block_size;
  uint64_t count;
  const int64_t* source_indices; /* null for 0, 1, 2, ... */
  const int64_t* destination_indices;
  uint64_t layers;              /* 0 means 1 */
  uint64_t source_layer_stride; /* with several layers, an index must stay within its own */
  uint64_t destination_layer_stride;
} mfy_blocks;

MFY_API mfy_status mfy_upload_blocks(mfy_stream* stream, const void* source, uint64_t size, mfy_buffer destination,
                                     const mfy_blocks* blocks, const mfy_copy_options* options, mfy_transfer* transfer);
MFY_API mfy_status mfy_download_blocks(mfy_stream* stream, mfy_buffer source, void* destination, uint64_t size,
                                       const mfy_blocks* blocks, const mfy_copy_options* options,
                                       mfy_transfer* transfer);
MFY_API mfy_status mfy_copy_blocks(mfy_stream* stream, mfy_buffer source, mfy_buffer destination,
                                   const mfy_blocks* blocks, const mfy_copy_options* options, mfy_transfer* transfer);

MFY_END

#endif
