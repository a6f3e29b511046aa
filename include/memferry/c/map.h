/* Host access to any buffer. */
#ifndef MEMFERRY_C_MAP_H
#define MEMFERRY_C_MAP_H

#include <memferry/c/buffer.h>

MFY_BEGIN

typedef struct mfy_mapping mfy_mapping;

typedef int32_t mfy_map_mode;
enum { MFY_MAP_READ_WRITE = 0, MFY_MAP_READ = 1, MFY_MAP_OVERWRITE = 2 /* discards the contents: write every byte */ };

/** Waits for the stream's earlier work, and gives the buffer's bytes at `data`. The mapping keeps the buffer and the
 *  stream alive. Until it ends, commands on any part of the allocation give MFY_ERROR_BUSY, except that a read mapping
 *  lets others read. */
MFY_API mfy_status mfy_map(mfy_stream* stream, mfy_buffer buffer, mfy_map_mode mode, mfy_mapping** mapping,
                           void** data);

/** Queues the unmap on the mapping's stream. The mapping is gone even if this fails; the failure then sticks. */
MFY_API mfy_status mfy_unmap(mfy_mapping* mapping);

MFY_END

#endif
