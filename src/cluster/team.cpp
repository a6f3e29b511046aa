#include "cluster/team.hpp"

#include <bit>

#include "cluster/placement.hpp"
#include "cluster/progress.hpp"
#include "cluster/team_scratch.hpp"

namespace mfy {
namespace {

// A small message between two cores is over by then. Longer waits leave the core to the driver's threads.
constexpr unsigned rounds_before_yielding = 32;
// Taking the lock costs more than asking the engine, so a wait asks this often each time that it has it.
constexpr unsigned polls_in_round = 8;

class Poll final : public TeamOperation {
 public:
  Poll(Engine& engine, Vote vote) : engine_(engine), vote_(std::move(vote)) {}
  bool advance() override {
    if (!agreement_) agreement_.emplace(engine_, std::move(vote_));
    if (!agreement_->advance()) return false;
    verdict = agreement_->verdict();
    return true;
  }

  Verdict verdict;

 private:
  Engine& engine_;
  Vote vote_;
  std::optional<Agreement> agreement_;
};

class Maximum final : public TeamOperation {
 public:
  Maximum(Engine& engine, std::span<const std::int64_t> values) : engine_(engine), values_(values) {}
  bool advance() override {
    if (!values_.empty()) reduction.start(engine_, std::exchange(values_, {}));
    return reduction.advance();
  }

  SmallReduction reduction;

 private:
  Engine& engine_;
  std::span<const std::int64_t> values_;
};

/// Adds up the balances of all ranks.
class Audit final : public TeamOperation {
 public:
  explicit Audit(Team& team) : team_(team) {}
  bool advance() override {
    if (!ticket_) {
      sum = team_.balance().value();
      ticket_ = team_.engine().all_reduce(&sum, 1, Engine::int64, Reduction::sum);
    }
    return team_.engine().has_finished(ticket_);
  }

  std::int64_t sum = 0;

 private:
  Team& team_;
  std::optional<Ticket> ticket_;
};

/// Operations that can no longer finish. The engine may still write into them, so they are never freed.
struct Abandoned {
  std::mutex mutex;  // guards the list
  std::list<std::shared_ptr<TeamOperation>> operations;
};

[[noreturn]] void refuse_finalised(const EngineFacts& facts) {
  fail(Code::misuse, "the team's engine, ", facts.name,
       ", is not running: it has been finalised, or was never started; close a team before its engine ends");
}

}  // namespace

Team::Team(std::unique_ptr<Engine> engine, Ref<Device> device)
    : device_(std::move(device)), engine_(std::move(engine)), heap_(*this) {
  per_process<Abandoned>();  // now, so that the destructor needs no memory
  enlist(*this);
}

Ref<Team> Team::create(std::unique_ptr<Engine> engine, Device* given, std::optional<Failure> objection) {
  const EngineFacts& facts = engine->facts;
  if (!engine->is_running()) refuse_finalised(facts);
  if (facts.node_size == 0) find_place_on_node(*engine);
  Ref<Device> device;
  const auto open_device = [&] {
    device = given ? Ref(*given) : open_device_for_rank("", facts.node_rank);
    if (facts.heap_api && facts.heap_api != device->description().api) {
      fail(Code::invalid_argument, "the heap of ", facts.name, " is memory of the ", name_of(*facts.heap_api),
           " back end, so its team cannot be on ", device->description().name);
    }
  };
  if (!objection) objection = failure_of(open_device);
  Agreement agreement(*engine, {.call = Call::create, .failure = std::move(objection)});
  while (!agreement.advance()) std::this_thread::yield();
  agreement.verdict().check();
  return Ref<Team>::adopt(new Team(std::move(engine), std::move(device)));
}

Team::~Team() {
  delist(*this);
  if (!facts().outlives_team) return;
  ignore_errors([&] {
    auto& abandoned = per_process<Abandoned>();
    const std::lock_guard lock(abandoned.mutex);
    abandoned.operations.splice(abandoned.operations.end(), messages_);
    abandoned.operations.splice(abandoned.operations.end(), collectives_);
  });
}

void Team::close() {
  if (const std::lock_guard lock(mutex_); closed_) return;
  // Whatever could finish by the time that all ranks are here is not held against anybody.
  agree({.call = Call::close}).check();
  const Operations left = unfinished_operations();
  const auto check_requests = [&] {
    // The team and `left` have two references. A third is a request's.
    const auto held = std::ranges::count_if(left, [](const auto& operation) { return operation.use_count() > 2; });
    if (held != 0) fail(Code::busy, "the team has ", held, " unfinished requests; wait for them before closing it");
  };
  const Verdict verdict = agree({.call = Call::close, .flag = !left.empty(), .failure = failure_of(check_requests)});
  verdict.check();
  if (verdict.any_flag) check_balance(left.size());
  for (const auto& operation : left) wait(*operation);
  heap_.free_all();
  unbind_all_scratch(*this);
  std::array<Ref<Stream>, 2> streams;  // dropped after the lock
  const std::lock_guard lock(mutex_);
  streams.swap(staging_streams_);
  closed_ = true;
  engine_->close();
}

/// All ranks are closing, so a message whose other end has not been started would be waited for in vain.
void Team::check_balance(Size own_unfinished) {
  const auto audit = std::make_shared<Audit>(*this);
  start_collective(audit);
  wait(*audit);
  if (Balance::cancels(audit->sum)) return;
  fail(Code::misuse, "the team cannot be closed: a rank has started a send that nobody receives, or a receive that ",
       "nobody sends. Of the unfinished messages, this rank has ", own_unfinished);
}

Team::Operations Team::unfinished_operations() {
  const std::lock_guard lock(mutex_);
  Operations all = messages_;
  all.insert(all.end(), collectives_.begin(), collectives_.end());
  return all;
}

void Team::check() {
  const std::lock_guard lock(mutex_);
  check_locked();
}

std::function<void()> Team::heap_check() const {
  return [engine = engine_] {
    if (engine->is_running()) return;
    fail(Code::misuse, "the buffer is symmetric memory of ", engine->facts.name,
         ", which has been finalised and has freed it; close a team before its engine ends");
  };
}

void Team::check_locked() {
  if (closed_) fail(Code::misuse, "the team has been closed");
  if (!engine_->is_running()) refuse_finalised(facts());
  if (breakage_) throw Failure(*breakage_);
}

/// After a failure in mid-operation the ranks are out of step, so it sticks.
template <class Step>
void Team::guarding_engine(Step&& step) {
  const Uninterruptible scope;  // which would come back into the team
  if (!breakage_) breakage_ = failure_of(step);
  if (breakage_) wait_out_staging();
  if (breakage_) throw Failure(*breakage_);
}

void Team::start_messages(std::span<const std::shared_ptr<TeamOperation>> messages) {
  const std::lock_guard lock(mutex_);
  check_locked();
  if (messages_.size() + messages.size() > message_lanes) {
    fail(Code::busy, "the team has ", messages_.size(), " unfinished messages, and its limit is ", message_lanes,
         "; wait for some of them");
  }
  messages_.insert(messages_.end(), messages.begin(), messages.end());
  guarding_engine([&] {
    for (const auto& message : messages) message->begin();
  });
}

void Team::start_collective(const std::shared_ptr<TeamOperation>& collective) {
  const std::lock_guard lock(mutex_);
  check_locked();
  collectives_.push_back(collective);
}

void Team::advance_locked() {
  guarding_engine([&] {
    for (auto next = messages_.begin(); next != messages_.end();) {
      const auto message = next++;
      if ((*message)->advance()) over_.splice(over_.end(), messages_, message);
    }
    while (!collectives_.empty() && collectives_.front()->advance()) {
      over_.splice(over_.end(), collectives_, collectives_.begin());
    }
  });
}

void Team::advance(unsigned polls) {
  Operations over;
  std::unique_lock lock(mutex_);
  const std::optional<Failure> failure = failure_of([&] {
    check_locked();
    do advance_locked();
    while (--polls != 0 && over_.empty());
  });
  over.swap(over_);
  if (messages_.empty() && collectives_.empty()) left_by_.store({}, std::memory_order_relaxed);
  lock.unlock();
  for (const auto& operation : over) {
    if (operation->observed)
      operation->observed->end(operation->moved, operation->failure ? &*operation->failure : nullptr);
    operation->let_go();
    operation->finished.store(true, std::memory_order_release);
  }
  if (failure) throw Failure(*failure);
}

void Team::progress() { advance(1); }

void Team::leave_to_advance() noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (messages_.empty() && collectives_.empty() && over_.empty()) return;
    left_by_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  }
  advance_in_waits();
  if (facts().takes_any_thread) ignore_errors(advance_on_progress_thread);
}

bool Team::advance_for_this_thread() noexcept {
  const auto is_ours = [this] { return left_by_.load(std::memory_order_relaxed) == std::this_thread::get_id(); };
  return is_ours() && ignore_errors([this] { progress(); }) && is_ours();
}

Polled Team::advance_in_background() noexcept {
  if (!facts().takes_any_thread) return Polled::finished;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return Polled::waiting;
  const auto is_idle = [this] { return messages_.empty() && collectives_.empty(); };
  const auto step = [this] {
    check_locked();
    advance_locked();
  };
  if (is_idle() || !ignore_errors(step) || is_idle()) return Polled::finished;
  return std::exchange(has_moved_, false) ? Polled::moved : Polled::waiting;
}

bool Team::has_finished(const TeamOperation& operation) {
  if (operation.finished.load(std::memory_order_acquire)) return true;
  progress();
  return operation.finished.load(std::memory_order_acquire);
}

void Team::wait(const TeamOperation& operation) {
  for (Size round = 0; !operation.finished.load(std::memory_order_acquire); ++round) {
    if (round >= rounds_before_yielding) {
      do_side_work();  // another rank may need a message of another team first
      std::this_thread::yield();
    }
    advance(round < rounds_before_yielding ? polls_in_round : 1);
  }
}

Verdict Team::agree(Vote vote) {
  vote.would_sweep = heap_.has_dropped_memory();
  const auto poll = std::make_shared<Poll>(*engine_, std::move(vote));
  start_collective(poll);
  wait(*poll);
  if (poll->verdict.all_would_sweep) heap_.sweep();
  return poll->verdict;
}

void Team::maximum(std::span<std::int64_t> values) {
  const auto step = std::make_shared<Maximum>(*engine_, values);
  start_collective(step);
  wait(*step);
  std::ranges::copy(step->reduction.result(), values.begin());
}

NoteMemory Team::take_note_memory() {
  if (spare_note_count_ == 0) return std::make_unique_for_overwrite<NoteMemory::element_type>();
  return std::move(spare_notes_[--spare_note_count_]);
}

void Team::return_note_memory(NoteMemory memory) noexcept {
  if (memory && spare_note_count_ < spare_notes_.size()) spare_notes_[spare_note_count_++] = std::move(memory);
}

Stream& Team::staging_stream(bool outbound) {
  Ref<Stream>& stream = staging_streams_[outbound ? 0 : 1];
  // One message's failed copy is not the next one's.
  if (!stream || stream->timeline().failure.failed()) stream = Ref<Stream>::adopt(new Stream(*device_));
  return *stream;
}

void Team::wait_out_staging() noexcept {
  for (const Ref<Stream>& stream : staging_streams_) {
    if (!stream) continue;
    stream->timeline().wait_ignoring_errors(stream->timeline().submitted());
    tell_observers(&Observer::drained, stream->timeline());
  }
}

int Team::take_lane() {
  if (free_lanes_.empty()) {
    free_lanes_.reserve(std::bit_ceil(static_cast<Size>(lanes_made_) + 1));
    return lanes_made_++;
  }
  const int lane = free_lanes_.back();
  free_lanes_.pop_back();
  return lane;
}

}  // namespace mfy
