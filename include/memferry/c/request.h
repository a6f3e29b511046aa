/* Work in the background: copies, reads and writes of files, and messages.
 *
 * The work begins after what is queued so far on its stream. Later work does not wait for it, and its memory must be
 * left alone until it has finished. A transfer advances by itself; a message only inside calls on its team or its
 * requests. If it fails, its stream stays usable. */
#ifndef MEMFERRY_C_REQUEST_H
#define MEMFERRY_C_REQUEST_H

#include <memferry/c/copy.h>

MFY_BEGIN

typedef struct mfy_request mfy_request;

/* Each makes the checks of its namesake in memferry/c/copy.h, and returns without waiting for anything. The request has
 * a reference to its buffers until it has been seen to finish, or is released. */

MFY_API mfy_status mfy_start_upload(mfy_stream* stream, const void* source, uint64_t size, mfy_buffer destination,
                                    const mfy_copy_options* options, mfy_request** request);
MFY_API mfy_status mfy_start_download(mfy_stream* stream, mfy_buffer source, void* destination, uint64_t size,
                                      const mfy_copy_options* options, mfy_request** request);
MFY_API mfy_status mfy_start_copy(mfy_stream* stream, mfy_buffer source, mfy_buffer destination,
                                  const mfy_copy_options* options, mfy_request** request);

/** Each of these three reports the request's failure, and can be repeated. `transfer` may be null. */
MFY_API mfy_status mfy_request_ready(mfy_request* request, bool* ready);
MFY_API mfy_status mfy_request_wait(mfy_request* request, mfy_transfer* transfer);
MFY_API mfy_status mfy_request_wait_for(mfy_request* request, uint64_t timeout_ns, bool* ready);
/** Waits until its memory may be changed: for a save, until it has read its tensors, and for any other to its end. */
MFY_API mfy_status mfy_request_wait_for_snapshot(mfy_request* request);
/** Waits for all of them, whatever fails, and then reports the first failure. `transfers` is null, or has `count`. */
MFY_API mfy_status mfy_request_wait_all(mfy_request* const* requests, uint64_t count, mfy_transfer* transfers);

/** Asks a transfer to stop, and does not wait for that. It then fails with MFY_ERROR_CANCELLED and may have written a
 *  part of its destination, unless it was as good as done. An unfinished message is MFY_ERROR_UNSUPPORTED. */
MFY_API mfy_status mfy_request_cancel(mfy_request* request);
/** In bytes. Never waits. */
MFY_API mfy_status mfy_request_get_progress(mfy_request* request, uint64_t* done, uint64_t* total);

/** Orders the stream's later work after the request. The caller waits until only a device has work left on it, and the
 *  stream waits for that on the device. If the request has failed by then, this reports it. */
MFY_API mfy_status mfy_stream_wait_request(mfy_stream* stream, mfy_request* request);
MFY_API void mfy_request_retain(mfy_request* request);
/** Unfinished work goes on. The last release waits for it if it uses memory with no owner: a host range, or a buffer of
 *  yours that was given none. A transfer passes to its stream, whose next sync waits for it and reports its failure,
 * and whose last release waits too. The failure of a message is not reported, and a message waits only for a buffer
 * whose own last release would. */
MFY_API void mfy_request_release(mfy_request* request);

MFY_END

#endif
