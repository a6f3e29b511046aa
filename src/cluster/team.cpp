#include "cluster/team.hpp"

#include <bit>

#include "cluster/placement.hpp"
#include "cluster/team_scratch.hpp"

namespace mfy {
namespace {

// A small message between two cores is over by then. Longer waits leave the core to the driver's threads.
constexpr unsigned rounds_before_yielding = 64;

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
  if (!breakage_) breakage_ = failure_of(step);
  if (breakage_) wait_out_staging();
  if (breakage_) throw Failure(*breakage_);
}

void Team::start_messages(std::initializer_list<std::shared_ptr<TeamOperation>> messages) {
  const std::lock_guard lock(mutex_);
  check_locked();
  if (messages_.size() + messages.size() > tag_count) {  // there are no more lanes
    fail(Code::busy, "the team has ", messages_.size(), " unfinished messages, and its limit is ", tag_count,
         "; wait for some of them");
  }
  messages_.insert(messages_.end(), messages);
  guarding_engine([&] {
    for (const auto& message : messages) message->begin();
  });
}

void Team::start_collective(const std::shared_ptr<TeamOperation>& collective) {
  const std::lock_guard lock(mutex_);
  check_locked();
  collectives_.push_back(collective);
}

void Team::advance() {
  struct Over {
    ~Over() {
      for (const auto& operation : list) {
        operation->let_go();
        operation->finished.store(true, std::memory_order_release);
      }
    }
    Operations list;
  } over;  // ends after the lock
  const std::lock_guard lock(mutex_);
  guarding_engine([&] {
    for (auto next = messages_.begin(); next != messages_.end();) {
      const auto message = next++;
      if ((*message)->advance()) over.list.splice(over.list.end(), messages_, message);
    }
    while (!collectives_.empty() && collectives_.front()->advance()) {
      over.list.splice(over.list.end(), collectives_, collectives_.begin());
    }
  });
}

bool Team::has_finished(const TeamOperation& operation) {
  if (operation.finished.load(std::memory_order_acquire)) return true;
  check();
  advance();
  return operation.finished.load(std::memory_order_acquire);
}

void Team::wait(const TeamOperation& operation) {
  if (has_finished(operation)) return;
  for (Size round = 0; !operation.finished.load(std::memory_order_acquire); ++round) {
    if (round >= rounds_before_yielding) std::this_thread::yield();
    advance();
  }
}

Verdict Team::agree(Vote vote) {
  const auto poll = std::make_shared<Poll>(*engine_, std::move(vote));
  start_collective(poll);
  wait(*poll);
  return poll->verdict;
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
