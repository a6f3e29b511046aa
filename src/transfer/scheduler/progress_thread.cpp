#include "transfer/scheduler/progress_thread.hpp"

#include "base/call_scope.hpp"
#include "base/os/cpus.hpp"
#include "transfer/scheduler/background_job.hpp"

namespace mfy {
namespace {

using Jobs = std::list<std::shared_ptr<BackgroundJob>>;

// Of copies, and again of files. More would only share the same link and the same threads, and each round visits all.
constexpr Size most_running = 16;

/// No driver says when its work is done but by blocking. So it is asked at intervals that grow with the time waited,
/// and the answer is late by a small part of that.
class PollTimer {
 public:
  bool is_due(Clock::time_point now) const { return now >= next_; }
  Clock::time_point next() const { return next_; }
  void restart(Clock::time_point now) { since_ = next_ = now; }
  /// Something has been queued, so the wait begins anew.
  void hasten(Clock::time_point now) {
    since_ = now;
    next_ = std::min(next_, now + shortest);
  }
  void back_off(Clock::time_point now) {
    next_ = now + std::clamp<Clock::duration>((now - since_) / 8, shortest, longest);
  }

 private:
  static constexpr std::chrono::microseconds shortest{10};
  static constexpr std::chrono::milliseconds longest{1};

  Clock::time_point since_ = Clock::now();
  Clock::time_point next_ = since_;
};

/// The jobs that wait for one stream. Their gates open in order, so only the first is asked about.
struct GateLine {
  /// A device whose work runs only when it is asked for runs it on the thread that asks, and a host function may block.
  /// So that is left to an I/O thread, like other calls that may.
  struct Push {
    Timeline* timeline;
    TickFence point;
    void operator()(Size) const { timeline->poll(point, Effort::push); }
  };

  const Timeline* timeline = nullptr;
  Jobs jobs{};
  PollTimer timer{};
  Push push{};
  std::optional<TaskBatch> pushing{};
};

class ProgressThread {
 public:
  void add(std::shared_ptr<BackgroundJob> job) {
    Jobs arrival{std::move(job)};
    {
      const std::lock_guard lock(mutex_);
      start();
      starters_cpu_ = sched_getcpu();
      arrivals_.splice(arrivals_.end(), arrival);
    }
    announce();
  }

  void poll(Polled (*turn)() noexcept) {
    {
      const std::lock_guard lock(mutex_);
      start();
      new_turn_ = turn;
    }
    announce();
  }

  void announce_cancellation() noexcept {
    has_cancellations_ = true;
    announce();
  }

 private:
  void start() {
    if (!thread_.joinable()) thread_ = start_thread("memferry-progr", [this] { serve(); });
  }

  void announce() noexcept {
    news_.notify_all();
    batch_finished().notify_all();
  }

  [[noreturn]] void serve() {
    for (;;) {
      const Size seen = news_.epoch();
      take_news();
      if (is_idle()) {
        keep_off(-1);  // the next starter may be on any CPU, and this must not have to wake there
        news_.sleep(seen);
        continue;
      }
      const CallScope scope;
      while (!is_idle()) work_or_wait();
    }
  }

  /// The thread places itself, since that would take a starter as long as all else that it does.
  void keep_off(int cpu) {
    if (std::exchange(avoided_cpu_, cpu) == cpu) return;
    const cpu_set_t cpus = away_from(cpu, process_cpus());
    sched_setaffinity(0, sizeof cpus, &cpus);
  }

  bool is_idle() const {
    return !turn_ && lines_.empty() && held_back_.empty() && running_.empty() && ready_[0].empty() && ready_[1].empty();
  }

  void work_or_wait() {
    Size seen = 0;
    {
      const CopyingCaller caller;
      for (seen = batch_finished().epoch(); take_turns(); seen = batch_finished().epoch()) has_moved_ = true;
    }
    if (is_idle()) return;
    Clock::time_point deadline = turn_ ? turn_timer_.next() : no_deadline;
    for (const GateLine& line : lines_) {
      if (!line.pushing) deadline = std::min(deadline, line.timer.next());
    }
    const auto waits_for_device = [](const auto& each) { return each->job().waits_for_device(); };
    if (std::ranges::any_of(running_, waits_for_device)) deadline = std::min(deadline, device_timer_.next());
    if (std::exchange(has_moved_, false)) spin_until_ = Clock::now() + wake_time;
    if (!batch_finished().spin(seen, std::min(deadline, spin_until_)) && Clock::now() < deadline)
      batch_finished().sleep(seen, deadline);
  }

  /// Gives each job a turn, and runs one task. Returns whether anything has moved.
  bool take_turns() {
    bool moved = take_news();
    const Clock::time_point now = Clock::now();
    for (auto next = lines_.begin(); next != lines_.end();) {
      moved = poll_gates(*next, now) || moved;
      next = next->jobs.empty() && !next->pushing ? lines_.erase(next) : std::next(next);
    }
    moved = take_polled_turn(now) || moved;
    moved = release_held_back() || moved;
    moved = admit() || moved;
    if (device_timer_.is_due(now)) {
      bool has_news = false;
      for (const auto& each : running_) has_news = each->job().poll() || has_news;
      has_news ? device_timer_.restart(now) : device_timer_.back_off(now);
    }
    for (auto next = running_.begin(); next != running_.end();) moved = advance(next++) || moved;
    moved = in_turn([this](BackgroundJob& each) { return each.job().open_span(may_use_pages(each)); }) || moved;
    if (moved) device_timer_.hasten(now);
    return moved || in_turn([](BackgroundJob& each) { return each.job().run_task(); });
  }

  bool take_polled_turn(Clock::time_point now) {
    if (!turn_ || !turn_timer_.is_due(now)) return false;
    const Polled outcome = turn_();
    if (outcome == Polled::finished) turn_ = nullptr;
    outcome == Polled::moved ? turn_timer_.restart(now) : turn_timer_.back_off(now);
    return outcome == Polled::moved;
  }

  /// Stops at the first job for which `step` gets anywhere. That one goes to the back.
  template <class Step>
  bool in_turn(Step&& step) {
    const auto served = std::ranges::find_if(running_, [&](const auto& each) { return step(*each); });
    if (served == running_.end()) return false;
    running_.splice(running_.end(), running_, served);
    return true;
  }

  /// A job that finds the ring empty waits for the others to give theirs back, but a copy never waits for storage.
  bool may_use_pages(const BackgroundJob& asking) const {
    return std::ranges::none_of(running_, [&](const auto& other) {
      return other->job().holds_staging() && (asking.uses_files() || !other->uses_files());
    });
  }

  bool advance(Jobs::iterator entry) {
    BackgroundJob& each = **entry;
    const bool moved = each.job().advance();
    each.publish_progress();
    if (!each.job().finished()) return moved;
    --running_count_[each.uses_files() ? 1 : 0];
    finish(running_, entry, each.job().failure());
    return true;
  }

  /// `failure` is a copy, since a job that has finished may be let go at once.
  void finish(Jobs& list, Jobs::iterator entry, std::optional<Failure> failure) {  // NOLINT(performance-*)
    (*entry)->finish(failure);
    list.erase(entry);
    may_release_ = true;
  }

  /// Its gate is open.
  void make_ready(Jobs& from, Jobs::iterator entry) {
    if ((*entry)->is_held_back()) return held_back_.splice(held_back_.end(), from, entry);
    if (auto obstacle = (*entry)->obstacle()) return finish(from, entry, std::move(obstacle));
    Jobs& ready = ready_[(*entry)->uses_files() ? 1 : 0];
    ready.splice(ready.end(), from, entry);
  }

  /// Returns whether there was reason to look.
  bool release_held_back() {
    if (!std::exchange(may_release_, false) || held_back_.empty()) return false;
    for (Jobs all = std::exchange(held_back_, {}); !all.empty();) make_ready(all, all.begin());
    return true;
  }

  bool admit() {
    bool any = false;
    for (Size kind = 0; kind < ready_.size(); ++kind) {
      for (; !ready_[kind].empty() && running_count_[kind] < most_running; ++running_count_[kind], any = true) {
        ready_[kind].front()->enter(BackgroundWork::Phase::running);
        running_.splice(running_.end(), ready_[kind], ready_[kind].begin());
      }
    }
    return any;
  }

  bool poll_gates(GateLine& line, Clock::time_point now) {
    if (line.pushing ? !line.pushing->finished() : !line.timer.is_due(now)) return false;
    const bool was_pushed = line.pushing.has_value();
    line.pushing.reset();
    bool any = false;
    for (; !line.jobs.empty(); any = true) {
      const Event& gate = *line.jobs.front()->gate();
      const bool runs_late = gate.device->description().runs_late;
      bool is_open = false;
      if (auto failure =
              failure_of([&] { is_open = gate.timeline->poll(gate.point, runs_late ? Effort::peek : Effort::push); })) {
        finish(line.jobs, line.jobs.begin(), std::move(failure));
      } else if (is_open) {
        make_ready(line.jobs, line.jobs.begin());
      } else {
        if (any) line.timer.restart(now);
        line.timer.back_off(now);
        if (runs_late && (any || !was_pushed)) any = push(line, gate) || any;
        break;
      }
    }
    return any;
  }

  /// Returns whether that is done already.
  bool push(GateLine& line, const Event& gate) {
    line.push = {gate.timeline, gate.point};
    pushes_.add(line.pushing.emplace(1, line.push));
    return !pushes_.has_workers() && pushes_.run_one() && line.timeline->reached(line.push.point.tick);
  }

  bool take_news() {
    if (news_.epoch() == news_taken_) return false;
    news_taken_ = news_.epoch();
    // First, so that a job that is cancelled on its way here is either seen now, or announced again.
    const bool has_cancellations = has_cancellations_.exchange(false);
    Jobs arrived;
    int starters_cpu = -1;
    {
      const std::lock_guard lock(mutex_);
      arrived.swap(arrivals_);
      starters_cpu = starters_cpu_;
      if (new_turn_) turn_timer_.restart(Clock::now());
      if (new_turn_) turn_ = std::exchange(new_turn_, nullptr);
    }
    if (!arrived.empty()) keep_off(starters_cpu);
    while (!arrived.empty()) line_up(arrived);
    if (!has_cancellations) return true;
    may_release_ = true;
    for (GateLine& line : lines_) finish_cancelled(line.jobs);
    for (Jobs& ready : ready_) finish_cancelled(ready);
    for (const auto& each : running_) {
      if (each->is_cancelled() && !each->job().failure()) each->job().cancel(each->cancellation());
    }
    return true;
  }

  /// Takes the first of them.
  void line_up(Jobs& arrived) {
    const Event* const gate = arrived.front()->gate();
    if (!gate) return make_ready(arrived, arrived.begin());
    auto line = std::ranges::find(lines_, gate->timeline, &GateLine::timeline);
    if (line == lines_.end()) {
      if (auto failure = failure_of([&] { line = lines_.emplace(lines_.end()); }))
        return finish(arrived, arrived.begin(), std::move(failure));
      line->timeline = gate->timeline;
    }
    line->jobs.splice(line->jobs.end(), arrived, arrived.begin());
  }

  void finish_cancelled(Jobs& jobs) {
    for (auto next = jobs.begin(); next != jobs.end();) {
      const auto entry = next++;
      if ((*entry)->is_cancelled()) finish(jobs, entry, (*entry)->cancellation());
    }
  }

  Wakeup news_;
  std::atomic<bool> has_cancellations_{false};
  std::mutex mutex_;  // guards the four below
  std::thread thread_;
  int starters_cpu_ = -1;
  Jobs arrivals_;
  Polled (*new_turn_)() noexcept = nullptr;

  // The thread's own.
  Size news_taken_ = 0;
  int avoided_cpu_ = -1;
  std::list<GateLine> lines_;
  TaskQueue pushes_{Workers::io, false};
  Jobs held_back_;             // by other jobs
  bool may_release_ = false;   // a job has finished or been cancelled since those were looked at
  std::array<Jobs, 2> ready_;  // copies and files, whose gates are open
  Jobs running_;
  std::array<Size, 2> running_count_{};
  PollTimer device_timer_;
  Polled (*turn_)() noexcept = nullptr;
  PollTimer turn_timer_;
  bool has_moved_ = false;
  Clock::time_point spin_until_;
};

}  // namespace

void run_in_background(std::shared_ptr<BackgroundJob> job) { per_process<ProgressThread>().add(std::move(job)); }

void poll_in_background(Polled (*turn)() noexcept) { per_process<ProgressThread>().poll(turn); }

void announce_cancellation() noexcept { per_process<ProgressThread>().announce_cancellation(); }

}  // namespace mfy
