#include "scheduler.hpp"

#include <chrono>
#include <thread>
#include <utility>

#include "call.hpp"
#include "capture.hpp"
#include "contexts.hpp"
#include "host_pages.hpp"

namespace cuda_double {
namespace {

constexpr std::uint64_t queue_bound = 1024;
// The third query runs the work, so a caller that asks once or twice sees it pending.
constexpr int refused_queries = 2;
// How long a query waits for user code. It elapses only when that code blocks or the machine is overloaded.
constexpr std::chrono::milliseconds query_patience{100};

enum class Patience { block, give_up };

bool is_stalled(const Stream& stream) {
  const bool held = stream.held || driver().settings.all_streams_held;
  return stream.running || (held && stream.context->fault == CUDA_SUCCESS);
}

template <class Wait>
void with_adopted_lock(Wait wait) {
  std::unique_lock lock(driver().mutex, std::adopt_lock);
  wait(lock);
  lock.release();
}

void block_until_progress() {
  ++driver().blocked_threads;
  with_adopted_lock([](auto& lock) { driver().progress.wait(lock); });
  --driver().blocked_threads;
}

void check_not_freed(Context& context, const Command& command) {
  for (const Operand& operand : command.operands) {
    if (operand.block && !operand.block->alive) {
      fault(context, CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed or unregistered before the work on it finished");
    }
  }
}

void check_still_mapped(Context& context, const Command& command) {
  for (const Operand& operand : command.operands) {
    const bool callers_memory = !operand.block || operand.block->kind == BlockKind::registered;
    if (callers_memory && !is_mapped(operand.data, operand.size)) {
      fault(context, CUDA_ERROR_ILLEGAL_ADDRESS, "host memory was unmapped before the work on it ran");
    }
  }
}

void forget_if_done(const std::shared_ptr<Stream>& stream) {
  if (stream->destroyed && is_reached(end_of(stream))) stream->context->streams.erase(stream);
}

Command start_next(Stream& stream) {
  Command command = std::move(stream.queue.front());
  stream.queue.pop_front();
  stream.running = true;
  Context& context = *stream.context;
  if (context.fault == CUDA_SUCCESS) {
    context.fault = std::exchange(device_at(context.device).pending_fault, CUDA_SUCCESS);
  }
  return command;
}

void finish(const std::shared_ptr<Stream>& stream, Command command) {
  Context& context = *stream->context;
  check_not_freed(context, command);
  check_still_mapped(context, command);
  if (context.fault == CUDA_SUCCESS || command.kind == CommandKind::callback) run_work(command, context.fault);
  check_not_freed(context, command);  // another thread may have freed it meanwhile
  stream->running = false;
  forget_if_done(stream);
  driver().progress.notify_all();
}

/// A query must not hang in user code that waits for the querying thread, so that code gets a thread of its own.
void finish_on_another_thread(const std::shared_ptr<Stream>& stream, Command command) {
  const Mark done{stream, stream->finished() + 1};
  std::thread([stream, started = std::move(command)]() mutable {
    const std::lock_guard lock(driver().mutex);
    finish(stream, std::move(started));
  }).detach();
  with_adopted_lock(
      [&](auto& lock) { driver().progress.wait_for(lock, query_patience, [&] { return is_reached(done); }); });
}

// Recursion is no deeper than the number of streams, since a command only waits for earlier ones.
bool advance(const Mark& mark, Patience patience) {
  Stream& stream = *mark.stream;
  while (!is_reached(mark)) {
    if (is_stalled(stream)) {
      if (patience == Patience::give_up) return false;
      block_until_progress();
      continue;
    }
    std::vector<Mark>& after = stream.queue.front().after;
    while (!after.empty() && is_reached(after.back())) after.pop_back();
    if (!after.empty() && stream.context->fault == CUDA_SUCCESS) {
      const Mark needed = after.back();  // a copy: the queue can change while the mutex is released
      if (!advance(needed, patience)) return false;
      continue;
    }
    Command command = start_next(stream);
    if (patience == Patience::give_up && command.kind != CommandKind::internal) {
      finish_on_another_thread(mark.stream, std::move(command));
    } else {
      finish(mark.stream, std::move(command));
    }
  }
  return true;
}

/// Adds the waits that the legacy stream and the blocking streams owe each other.
void add_implicit_waits(const Stream& stream, std::vector<Mark>& marks) {
  const Context& context = *stream.context;
  const auto add = [&](const std::shared_ptr<Stream>& other) {
    if (!is_reached(end_of(other))) marks.push_back(end_of(other));
  };
  if (&stream == context.legacy.get()) {
    for (const auto& other : context.streams) {
      if (other->blocking && other != context.legacy) add(other);
    }
  } else if (stream.blocking && context.legacy) {
    add(context.legacy);
  }
}

}  // namespace

std::shared_ptr<Stream> add_stream(const std::shared_ptr<Context>& context, bool blocking) {
  auto stream = std::make_shared<Stream>();
  stream->context = context;
  stream->blocking = blocking;
  context->streams.insert(stream);
  return stream;
}

void retire_stream(const std::shared_ptr<Stream>& stream) {
  stream->destroyed = true;
  forget_if_done(stream);
}

std::vector<Mark> outstanding_work(const std::shared_ptr<Stream>& stream) {
  std::vector<Mark> marks{end_of(stream)};
  if (stream == stream->context->legacy) add_implicit_waits(*stream, marks);
  return marks;
}

Mark submit(const std::shared_ptr<Stream>& stream, Command command) {
  require_success(stream->context->fault);
  if (stream->capture) {
    capture_node(*stream);
    return {stream, 0};
  }
  add_implicit_waits(*stream, command.after);
  stream->queue.push_back(std::move(command));
  Mark mark{stream, ++stream->submitted};
  if (mark.position > queue_bound) advance({stream, mark.position - queue_bound}, Patience::block);
  return mark;
}

void wait_for(const std::vector<Mark>& marks) {
  for (const Mark& mark : marks) advance(mark, Patience::block);
}

bool poll(const std::vector<Mark>& marks, int& queries) {
  bool reached = true;
  for (const Mark& mark : marks) {
    const bool may_run = queries >= refused_queries || mark.stream->context->fault != CUDA_SUCCESS;
    if (!(may_run ? advance(mark, Patience::give_up) : is_reached(mark))) reached = false;
  }
  queries = reached ? 0 : std::min(queries + 1, refused_queries);
  return reached;
}

void run_work(Command& command, CUresult status) noexcept {
  if (!command.work) return;
  const Unlocked unlocked;
  this_thread().in_user_code = true;
  command.work(command, status);
  this_thread().in_user_code = false;
}

void fault(Context& context, CUresult error, const std::string& what) {
  if (context.fault != CUDA_SUCCESS) return;
  violation(what);
  context.fault = error;
  driver().progress.notify_all();
}

void audit_queues(Context& context) {
  for (const auto& stream : context.streams) {
    for (const Command& command : stream->queue) check_not_freed(context, command);
  }
}

std::vector<Command> abandon_work(Context& context) {
  audit_queues(context);
  if (context.fault == CUDA_SUCCESS) context.fault = CUDA_ERROR_CONTEXT_IS_DESTROYED;
  std::vector<Command> callbacks;
  for (const auto& stream : context.streams) {
    for (Command& command : stream->queue) {
      if (command.kind == CommandKind::callback) callbacks.push_back(std::move(command));
    }
    stream->queue.clear();
  }
  context.legacy = nullptr;
  context.per_thread.clear();
  context.streams.clear();
  driver().progress.notify_all();
  return callbacks;
}

}  // namespace cuda_double
