/* Buffers between the ranks of a team: directly where the engine can address the memory, else in pieces through pinned
 * staging, with the copies and the messages overlapped.
 *
 * An operation begins after the work queued so far on its stream. Later work does not wait for it, and must leave its
 * bytes alone until it has finished. Operations advance inside every call on their team, and every wait of the
 * thread that started them; on MPI with MPI_THREAD_MULTIPLE, also by themselves. */
#ifndef MEMFERRY_C_MESSAGE_H
#define MEMFERRY_C_MESSAGE_H

#include <memferry/c/many.h>
#include <memferry/c/request.h>
#include <memferry/c/team.h>

MFY_BEGIN

/** In place of a rank, as at the edge of a domain: nothing is sent or received. On MPI, so is MPI_PROC_NULL. */
#define MFY_NO_RANK INT32_MIN
#define MFY_MAX_TAG 32767

typedef struct mfy_message_options {
  uint64_t struct_size;
  int32_t tag;     /* 0 to MFY_MAX_TAG; an all-reduce has none */
  mfy_route route; /* forces MFY_ROUTE_DIRECT or MFY_ROUTE_STAGED on this rank, or fails with MFY_ERROR_UNSUPPORTED */
} mfy_message_options;

/* Sends with one destination and tag meet receives in the order that both were started. A send finishes only once its
 * receive has been started. If their sizes differ, both fail with MFY_ERROR_SIZE_MISMATCH and no byte is written. If
 * one's memory is refused, the other fails with that code. `transfer` may be null. */

/** Returns when the source may be changed. */
MFY_API mfy_status mfy_send(mfy_team* team, mfy_stream* stream, mfy_buffer source, int32_t to,
                            const mfy_message_options* options, mfy_transfer* transfer);
/** Returns when the data is there. */
MFY_API mfy_status mfy_receive(mfy_team* team, mfy_stream* stream, mfy_buffer destination, int32_t from,
                               const mfy_message_options* options, mfy_transfer* transfer);
/** Both at once, so that neighbours cannot deadlock. `transfer` is that of the receive. */
MFY_API mfy_status mfy_exchange(mfy_team* team, mfy_stream* stream, mfy_buffer source, int32_t to,
                                mfy_buffer destination, int32_t from, const mfy_message_options* options,
                                mfy_transfer* transfer);
/** Collective, in place. Takes integers of 8 to 64 bits, float32 and float64, and for a sum or a product complex64 and
 *  complex128. Returns when the result is there. */
MFY_API mfy_status mfy_all_reduce(mfy_team* team, mfy_stream* stream, mfy_buffer values, mfy_dtype dtype,
                                  mfy_reduction reduction, const mfy_message_options* options, mfy_transfer* transfer);

/* The same without waiting, not even for the stream. Until it finishes, the operation has a reference to its buffer. */

MFY_API mfy_status mfy_start_send(mfy_team* team, mfy_stream* stream, mfy_buffer source, int32_t to,
                                  const mfy_message_options* options, mfy_request** request);
MFY_API mfy_status mfy_start_receive(mfy_team* team, mfy_stream* stream, mfy_buffer destination, int32_t from,
                                     const mfy_message_options* options, mfy_request** request);
/** A bad argument is reported by the request, on every rank. */
MFY_API mfy_status mfy_start_all_reduce(mfy_team* team, mfy_stream* stream, mfy_buffer values, mfy_dtype dtype,
                                        mfy_reduction reduction, const mfy_message_options* options,
                                        mfy_request** request);

/* The same for arrays of any layout, whose elements travel in row-major order. The two ends need agree only in their
 * number of bytes. Plain host memory must stay until the operation has finished, so its request's release waits. */

MFY_API mfy_status mfy_send_array(mfy_team* team, mfy_stream* stream, const mfy_array* source, int32_t to,
                                  const mfy_message_options* options, mfy_transfer* transfer);
MFY_API mfy_status mfy_receive_array(mfy_team* team, mfy_stream* stream, const mfy_array* destination, int32_t from,
                                     const mfy_message_options* options, mfy_transfer* transfer);
MFY_API mfy_status mfy_exchange_arrays(mfy_team* team, mfy_stream* stream, const mfy_array* source, int32_t to,
                                       const mfy_array* destination, int32_t from, const mfy_message_options* options,
                                       mfy_transfer* transfer);
MFY_API mfy_status mfy_all_reduce_array(mfy_team* team, mfy_stream* stream, const mfy_array* values,
                                        mfy_reduction reduction, const mfy_message_options* options,
                                        mfy_transfer* transfer);
MFY_API mfy_status mfy_start_send_array(mfy_team* team, mfy_stream* stream, const mfy_array* source, int32_t to,
                                        const mfy_message_options* options, mfy_request** request);
MFY_API mfy_status mfy_start_receive_array(mfy_team* team, mfy_stream* stream, const mfy_array* destination,
                                           int32_t from, const mfy_message_options* options, mfy_request** request);
MFY_API mfy_status mfy_start_all_reduce_array(mfy_team* team, mfy_stream* stream, const mfy_array* values,
                                              mfy_reduction reduction, const mfy_message_options* options,
                                              mfy_request** request);

/** Advances the team's operations, and does not wait. For a thread that is busy outside memferry. */
MFY_API mfy_status mfy_team_progress(mfy_team* team);

MFY_END

#endif
