#include "transfer/scheduler/job.hpp"

#include "transfer/plan/spans.hpp"

namespace mfy {
namespace {

// A job has this many spans open, or more while they are small. Those that begin on the host are made as the threads
// need them, and bounded by the ring.
constexpr Size usual_depth = StagingRing::depth_in_slots;
constexpr Size most_spans = 16;
constexpr Size least_in_flight = 4 * mib;

}  // namespace

Job::Job(bool in_background)
    : in_background_(in_background), cpu_tasks_(Workers::cpu, true), io_tasks_(Workers::io, !in_background) {}

void Job::add(std::unique_ptr<SpanSource> spans) { sources_.push_back(std::move(spans)); }

void Job::stop(const Failure& failure) noexcept {
  if (!failure_) failure_ = failure;
  cpu_tasks_.withdraw();
  io_tasks_.withdraw();
}

void Job::cancel(const Failure& failure) noexcept {
  const bool has_begun_all = is_exhausted() && std::ranges::all_of(spans_, &OpenSpan::is_in_last_step);
  if (cpu_tasks_.withdraw() + io_tasks_.withdraw() != 0 || !has_begun_all) stop(failure);
}

bool Job::is_submitted() const {
  const auto is_queued = [](const OpenSpan& open) { return open.timeline && open.is_in_last_step(); };
  return !failure_ && is_exhausted() && std::ranges::all_of(spans_, is_queued);
}

bool Job::waits_for_device() const { return lacks_staging_ || std::ranges::any_of(spans_, &OpenSpan::timeline); }

bool Job::is_in_storage() const {
  return std::ranges::any_of(
      spans_, [](const OpenSpan& open) { return open.batch && open.span.steps[open.step].workers == Workers::io; });
}

/// Tasks are made only as they are needed, so that the staging memory in use stays in the cache. Commands come early.
bool Job::wants_span() const {
  if (failure_ || is_exhausted() || lacks_staging_) return false;
  if (spans_.empty()) return true;
  const Step& first = spans_.back().span.steps.front();
  const bool may_be_many = sources_[next_source_]->staging_stream || first.workers == Workers::io;
  if (spans_.size() >= (may_be_many ? most_spans : usual_depth)) return false;
  if (first.stream) return spans_.size() < usual_depth || staging_held_ < least_in_flight;
  return !(first.workers == Workers::cpu ? cpu_tasks_ : io_tasks_).has_enough_tasks();
}

bool Job::take_staging(OpenSpan& open, SpanSource& spans, bool may_use_pages) {
  Timeline& timeline = spans.staging_stream->timeline();
  StagingRing& ring = spans.staging_stream->device().allocator().staging();
  const Size wanted = spans.staging_wanted();
  open.lease = ring.take({timeline, staging_held_, in_background_, spans.has_costly_spans()}, wanted);
  if (!open.lease && may_use_pages && !holds_staging() && ring.oldest_use_by(timeline) == Tick::none) {
    open.pages = std::make_unique<Pages>(std::min(wanted, smallest_span));
  }
  open.staging_bytes = open.pages ? std::min(wanted, smallest_span) : open.lease.size();
  lacks_staging_ = open.staging_bytes == 0;
  return !lacks_staging_;
}

bool Job::open_span(bool may_use_pages) noexcept {
  if (!wants_span()) return false;
  try {
    SpanSource& spans = *sources_[next_source_];
    std::list<OpenSpan> fresh(1);
    OpenSpan& open = fresh.front();
    if (spans.staging_stream && !take_staging(open, spans, may_use_pages)) return false;
    open.span = spans.next({open.pages   ? open.pages->data()
                            : open.lease ? open.lease.data()
                                         : nullptr,
                            open.staging_bytes});
    if (spans.done()) ++next_source_;
    staging_held_ += open.staging_bytes;
    spans_.splice(spans_.end(), fresh);
    if (!open.span.steps.front().waits_its_turn) begin_step(open);
  } catch (...) {
    stop(current_failure());
  }
  return true;
}

void Job::begin_step(OpenSpan& open) noexcept {
  Step& step = open.span.steps[open.step];
  if (!step.stream) return queue_for(step.workers).add(open.batch.emplace(step.tasks, step.run, step.widest));
  const std::optional<Failure> failure = failure_of([&] { step.run(0); });
  // Also after a failure, since the commands before the one that was refused still run.
  open.timeline = &step.stream->timeline();
  open.tick = open.timeline->submitted();
  open.lease.used_by(*open.timeline, open.tick);
  if (failure) return stop(*failure);
  // Without a fence here, a wait for this span would wait for those after it too.
  if (is_exhausted() && &open == &spans_.back() && !in_background_) return;
  if (const auto refusal = failure_of([&] { open.timeline->fence_for(open.tick); })) stop(*refusal);
}

/// The device cannot be asked about this span in the usual way.
void Job::give_up_on(OpenSpan& open, const Failure& failure) noexcept {
  stop(failure);
  if (open.lease && !in_background_) return;  // the ring knows of the command
  open.timeline->wait_ignoring_errors(open.tick);
  if (in_background_) open.timeline->write_off(failure);
  // A queue that is lost may still touch them.
  if (!open.timeline->reached(open.tick))
    static_cast<void>(open.pages.release());  // NOLINT(bugprone-unused-return-value)
  open.tick = Tick::none;
}

bool Job::has_ended_step(OpenSpan& open) noexcept {
  if (open.batch) {
    if (!open.batch->finished()) return false;
    if (const std::optional<Failure>& failure = open.batch->failure()) stop(*failure);
    open.batch.reset();
    return true;
  }
  const bool is_left_to_stream = !in_background_ && !open.pages && (failure_ || open.is_in_last_step());
  if (!is_left_to_stream) {
    if (!open.timeline->reached(open.tick)) return false;
    if (const auto failure = failure_of([&] { open.timeline->check(); })) stop(*failure);
  }
  open.timeline = nullptr;
  return true;
}

bool Job::advance() noexcept {
  bool moved = false;
  for (auto next = spans_.begin(); next != spans_.end();) {
    OpenSpan& open = *next;
    const bool is_under_way = open.batch || open.timeline;
    if (is_under_way && has_ended_step(open)) {
      ++open.step;
    } else if (!is_under_way && (failure_ || open.step == open.span.steps.size())) {
      if (!failure_) bytes_done_ += open.span.bytes;
      staging_held_ -= open.staging_bytes;
      lacks_staging_ = false;
      next = spans_.erase(next);
    } else if (!is_under_way && (next == spans_.begin() || !open.span.steps[open.step].waits_its_turn)) {
      begin_step(open);
    } else {
      ++next;
      continue;
    }
    moved = true;
  }
  return moved;
}

bool Job::run_task() noexcept {
  return cpu_tasks_.run_one() || ((!in_background_ || !io_tasks_.has_workers()) && io_tasks_.run_one());
}

Job::OpenSpan* Job::oldest_on_device() {
  const auto found = std::ranges::find_if(spans_, &OpenSpan::timeline);
  return found == spans_.end() ? nullptr : &*found;
}

bool Job::poll() noexcept {
  lacks_staging_ = false;
  OpenSpan* const open = oldest_on_device();
  if (!open || cpu_tasks_.has_enough_tasks()) return false;
  try {
    const TickFence point = open->timeline->fence_for(open->tick);
    return !point.fence || open->timeline->poll(point, Effort::push);
  } catch (...) {
    give_up_on(*open, current_failure());
    return true;
  }
}

void Job::wait(Size seen) noexcept {
  if (OpenSpan* const open = oldest_on_device()) {
    if (const auto failure = failure_of([&] { open->timeline->wait(open->tick); })) give_up_on(*open, *failure);
    return;
  }
  if (std::exchange(lacks_staging_, false) && !failure_) {
    Stream& stream = *sources_[next_source_]->staging_stream;
    if (const Tick tick = stream.device().allocator().staging().oldest_use_by(stream.timeline()); tick != Tick::none) {
      if (const auto failure = failure_of([&] { stream.timeline().wait(tick); })) stop(*failure);
      return;
    }
  }
  if (spans_.empty()) return;
  if (is_in_storage() || !batch_finished().spin(seen, Clock::now() + wake_time)) batch_finished().sleep(seen);
}

void run_job(std::unique_ptr<SpanSource> spans, const std::function<void(Size)>& on_progress) {
  Job job(false);
  job.add(std::move(spans));
  Size reported = 0;
  const auto report = [&] {
    if (!on_progress || job.failure() || job.bytes_done() == reported) return;
    const Size more = job.bytes_done() - std::exchange(reported, job.bytes_done());
    if (const auto failure = failure_of([&] { on_progress(more); })) job.stop(*failure);
  };
  // It stays one while it waits for the device, which is short and which drivers spin for.
  std::optional<CopyingCaller> caller;
  while (!job.finished()) {
    if (!caller) caller.emplace();
    const Size seen = batch_finished().epoch();
    const bool moved = job.advance();
    report();
    if (job.open_span(true) || moved || job.run_task()) continue;
    if (job.is_in_storage()) caller.reset();
    job.wait(seen);
  }
  if (const std::optional<Failure>& failure = job.failure()) throw Failure(*failure);
}

}  // namespace mfy
