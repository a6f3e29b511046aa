#include "transfer/scheduler/background_job.hpp"

#include <map>

#include "base/call_scope.hpp"
#include "device/deferred.hpp"
#include "transfer/scheduler/progress_thread.hpp"

namespace mfy {
namespace {

using Phase = BackgroundWork::Phase;

/// The scheduler's queues. Each lives for as long as some job has it, and its device keeps the driver's queue for the
/// next.
struct SchedulerQueues {
  using Key = std::tuple<const Device*, Direction, const Allocation*>;

  std::mutex mutex;  // guards the map; nothing is locked under it
  std::map<Key, std::weak_ptr<Stream>> queues;

  std::shared_ptr<Stream> find_or_open(Device& device, const Key& key) {
    std::shared_ptr<Stream> found;
    if (const std::lock_guard lock(mutex); queues.contains(key)) found = queues[key].lock();
    if (found && !found->timeline().failure.failed()) return found;
    const auto close = [this, key](Stream* closed) {
      delete closed;
      const std::lock_guard lock(mutex);
      if (const auto entry = queues.find(key); entry != queues.end() && entry->second.expired()) queues.erase(entry);
    };
    std::shared_ptr<Stream> fresh(new Stream(device), close);
    fresh->shared_workspace.emplace();
    const std::lock_guard lock(mutex);
    queues[key] = fresh;
    return fresh;
  }
};

class TransferRequest final : public Request {
 public:
  TransferRequest(Stream& stream, bool waits_when_dropped) : stream_(stream), waits_when_dropped_(waits_when_dropped) {}

  ~TransferRequest() override {
    if (!job || job->is_concluded()) return;
    // The user takes this drop as leave to free memory that nothing else owns.
    if (waits_when_dropped_) job->reaches(Phase::finished, no_deadline);
    if (waits_when_dropped_ && !job->has_failed()) {
      job->conclude_at_drop();
      return;
    }
    entry_.front() = job;
    stream_->abandoned.add(entry_);
    job->abandon();
  }

  Device& device() const override { return stream_->device(); }
  bool finishes_by(Clock::time_point deadline) override { return job->await(Phase::finished, deadline); }
  bool needs_polling() const override { return false; }
  void cancel() override { job->cancel(); }
  Progress progress() const override {
    return {std::min(job->bytes_done(), job->planned().bytes), job->planned().bytes};
  }

  Transfer outcome() override {
    if (const std::optional<Failure> failure = job->conclude()) throw Failure(*failure);
    return job->planned();
  }

  void order_before(Stream& stream) override {
    stream.timeline().check();
    job->await(Phase::submitted);
    // It may fail at any moment, and then has no queue to wait for.
    const std::optional<Failure> refusal =
        job->has_failed() ? std::nullopt : failure_of([&] { job->order_before(stream); });
    if (job->has_failed()) outcome();
    if (refusal) throw Failure(*refusal);
  }

  std::shared_ptr<BackgroundJob> job;  // once it has started

 private:
  const Ref<Stream> stream_;
  const bool waits_when_dropped_;
  AbandonedWork::List entry_ = AbandonedWork::List(1);  // for its stream, should it be dropped
};

}  // namespace

BackgroundJob::BackgroundJob(Stream& stream, Kind kind, std::string what)
    : BackgroundWork(std::move(what), kind == Kind::file_write),
      stream_(stream),
      counts_(stream.counts()),
      kind_(kind),
      parts_(new Parts{Ref(stream.device())}) {
  collect_deferred_if_due();
}

void BackgroundJob::use(const Endpoint& end, bool writes) {
  Allocation* const allocation = end.slice.allocation;
  if (!allocation) {
    lacks_owner_ = true;
    return;
  }
  hold(*allocation, writes);
  accesses_.push_back({allocation, writes});
  if (allocation->kind != Allocation::Kind::block)
    lacks_owner_ |= static_cast<ExternalAllocation*>(allocation)->waits_when_dropped;
}

Stream& BackgroundJob::queue_for(Device& device, Direction direction, std::span<const MemoryAccess> memory) {
  // Such a queue also waits for the streams that use other parts of its allocations, and those may be stalled. So only
  // the jobs on one allocation share it.
  const auto has_other_parts = [&](const MemoryAccess& touch) {
    return device.description().exclusive_queues && touch.slice.allocation && !touch.slice.is_host_memory() &&
           touch.slice.size != touch.slice.allocation->size;
  };
  const auto part = std::ranges::find_if(memory, has_other_parts);
  const SchedulerQueues::Key key{&device, direction, part == memory.end() ? nullptr : part->slice.allocation};
  std::shared_ptr<Stream> queue = per_process<SchedulerQueues>().find_or_open(device, key);
  if (std::ranges::find(parts_->queues, queue) == parts_->queues.end()) parts_->queues.push_back(queue);
  return *queue;
}

void BackgroundJob::continue_from(std::shared_ptr<BackgroundJob> first) {
  first->leave_failure_to_another();
  parts_->first = std::move(first);
}

bool BackgroundJob::is_held_back() const {
  const auto is_unfinished = [](const auto& other) { return other && other->phase() != Phase::finished; };
  return is_unfinished(parts_->first) || (is_unfinished(parts_->earlier) && !obstacle());
}

std::optional<Failure> BackgroundJob::obstacle() const noexcept {
  if (parts_->first && parts_->first->has_failed()) return parts_->first->failure();
  return is_cancelled() ? std::optional(cancellation()) : std::nullopt;
}

void BackgroundJob::observe(Operation operation, const Transfer& planned) {
  operation.planned = &planned;
  observed_.emplace_back(std::piecewise_construct, std::tie(stream_, operation), std::tie(planned));
}

Ref<Request> BackgroundJob::start(const Transfer& planned, const std::function<void()>& describe) {
  planned_ = planned;
  auto* const request = new TransferRequest(stream_, lacks_owner_);
  auto handle = Ref<Request>::adopt(request);
  try {
    if (is_observed()) describe();
    // This also orders the stream after the work of the blocks' previous owners.
    if (!parts_->first && !stream_.try_host_access(accesses_)) parts_->gate = stream_.record(false);
    if (parts_->gate && kind_ == Kind::file_write) stream_.timeline().must_run_before_exit(parts_->gate->point.tick);
    open();
    auto self = std::static_pointer_cast<BackgroundJob>(shared_from_this());
    run_in_background(self);
    request->job = std::move(self);
  } catch (...) {
    finish(current_failure());
    conclude();
    throw;
  }
  return handle;
}

void BackgroundJob::cancel() noexcept {
  if (phase() != Phase::finished && !is_cancelled_.exchange(true)) announce_cancellation();
}

Failure BackgroundJob::cancellation() const noexcept {
  const auto refuse = [this] {
    fail(Code::cancelled, what(), " was cancelled after ", bytes_done(), " of ", Bytes{planned_.bytes});
  };
  return failure_of(refuse).value_or(Failure::out_of_host_memory());
}

void BackgroundJob::order_before(Stream& stream) {
  std::vector<std::shared_ptr<Stream>> queues;
  if (const std::lock_guard lock(parts_mutex_); parts_ && phase() != Phase::finished) queues = parts_->queues;
  for (const std::shared_ptr<Stream>& queue : queues) stream.wait(*queue->record(false));
  for (auto& [observations, moved] : observed_) observations.awaited_by(stream.timeline());
}

void BackgroundJob::publish_progress() noexcept {
  note_progress(job().bytes_done(), job().is_in_storage());
  if (!job().finished() && job().is_submitted()) enter(Phase::submitted);
}

void BackgroundJob::finish(const std::optional<Failure>& failure) noexcept {
  if (!failure && !parts_->first) counts_.add(planned_);
  for (auto& [observations, moved] : observed_) observations.end(moved, failure ? &*failure : nullptr);
  restore_thread();  // once it has finished, the user may close the device or exit
  enter_finished(failure);
}

void BackgroundJob::tell_of_end(bool succeeded, bool holds_memory) {
  std::optional<Failure> bug;
  for (auto& entry : observed_) {
    std::optional<Failure> found = failure_of([&] { entry.first.learned(succeeded, holds_memory); });
    if (!bug) bug = std::move(found);
  }
  if (bug) throw Failure(*bug);
}

void BackgroundJob::drop_references() noexcept {
  std::unique_lock lock(parts_mutex_);
  const std::unique_ptr<Parts> dropped = std::move(parts_);
  lock.unlock();
}

}  // namespace mfy
