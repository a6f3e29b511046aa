// Runs queued commands as late as the rules allow. The functions that wait or run work give up the mutex meanwhile.
#pragma once

#include "state.hpp"

namespace cuda_double {

std::shared_ptr<Stream> add_stream(const std::shared_ptr<Context>& context, bool blocking);
/// Lets the context forget the stream once its work is done.
void retire_stream(const std::shared_ptr<Stream>& stream);

inline Mark end_of(const std::shared_ptr<Stream>& stream) { return {stream, stream->submitted}; }
inline bool is_reached(const Mark& mark) { return mark.stream->finished() >= mark.position; }

/// What synchronizing the stream waits for: its own work and, for the legacy stream, that of blocking streams.
std::vector<Mark> outstanding_work(const std::shared_ptr<Stream>& stream);

/// Queues the command, or hands it to the stream's capture, and returns the mark after it. Refuses after a fault.
/// Blocks while the queue is over its bound.
Mark submit(const std::shared_ptr<Stream>& stream, Command command);

/// Runs the work before the marks, and no more.
void wait_for(const std::vector<Mark>& marks);
/// Whether the marks are reached. `queries` counts earlier refusals: only a repeated query makes work run.
bool poll(const std::vector<Mark>& marks, int& queries);

/// Calls the command's work, during which user code may call no driver function.
void run_work(Command& command, CUresult status) noexcept;

/// Counts a violation and makes the error stick to the context, unless it has already failed.
void fault(Context& context, CUresult error, const std::string& what);

/// Counts a violation if queued work that will now never run refers to memory that is gone.
void audit_queues(Context& context);
/// Drops the context's queued work and its streams. Returns the callbacks, which are owed one call each.
std::vector<Command> abandon_work(Context& context);

}  // namespace cuda_double
