/* Streams, which run work in order, and events, which order streams. */
#ifndef MEMFERRY_C_STREAM_H
#define MEMFERRY_C_STREAM_H

#include <memferry/c/device.h>

MFY_BEGIN

typedef struct mfy_stream mfy_stream;
typedef struct mfy_event mfy_event;

/** A new in-order stream. If its queued work fails, every later call on it reports that failure. */
MFY_API mfy_status mfy_stream_create(mfy_device* device, mfy_stream** stream);
MFY_API void mfy_stream_retain(mfy_stream* stream);
/** Queued work still runs. Does not wait for it, unless this closes the device. It does wait for the transfers whose
 * requests were released unfinished. */
MFY_API void mfy_stream_release(mfy_stream* stream);
/** The stream's device, on the stream's reference. */
MFY_API mfy_status mfy_stream_get_device(mfy_stream* stream, mfy_device** device);

/** Waits for all the stream's work, and for the transfers that were started on it and whose requests were released. */
MFY_API mfy_status mfy_stream_sync(mfy_stream* stream);
/** The same, but gives up after the timeout, with `done` false. */
MFY_API mfy_status mfy_stream_sync_for(mfy_stream* stream, uint64_t timeout_ns, bool* done);
/** Makes sure that queued work gets under way, without waiting for it. */
MFY_API mfy_status mfy_stream_flush(mfy_stream* stream);

/** Holds the stream's later work until `event`, which may be of any device. Returns when that is queued; an OpenCL or
 *  CUDA stream cannot wait for another driver's event, so then the caller does. */
MFY_API mfy_status mfy_stream_wait(mfy_stream* stream, mfy_event* event);

/** Returns MFY_OK, or fails its stream with mfy_fail(). A memferry call that waits, queues or needs the driver gives
 *  MFY_ERROR_MISUSE inside it. */
typedef mfy_status (*mfy_host_function)(void* data);

/** Runs `function(owner.data)` in stream order, on any thread. Returns when that is queued; on an OpenCL device that
 *  cannot run host code, when it has run. */
MFY_API mfy_status mfy_stream_call(mfy_stream* stream, mfy_host_function function, mfy_owner owner);

typedef struct mfy_event_options {
  uint64_t struct_size;
  bool timed; /* for mfy_event_elapsed */
  uint8_t reserved[7];
} mfy_event_options;

/** A new event that is ready once the work queued so far is done. Never waits. */
MFY_API mfy_status mfy_stream_record(mfy_stream* stream, const mfy_event_options* options, mfy_event** event);
MFY_API void mfy_event_retain(mfy_event* event);
MFY_API void mfy_event_release(mfy_event* event);

/** These report a failure of the work before the event. */
MFY_API mfy_status mfy_event_ready(mfy_event* event, bool* ready);
MFY_API mfy_status mfy_event_wait(mfy_event* event);
MFY_API mfy_status mfy_event_wait_for(mfy_event* event, uint64_t timeout_ns, bool* ready);

/** Waits for two timed events of one device, and gives the time from the first to the second. */
MFY_API mfy_status mfy_event_elapsed(mfy_event* start, mfy_event* end, int64_t* nanoseconds);

MFY_END

#endif
