#include "device/background_work.hpp"

#include <cstdio>
#include <set>
#include <thread>
#include <unordered_set>

#include "base/os/process.hpp"
#include "device/deferred.hpp"

namespace mfy {
namespace {

constexpr std::chrono::seconds patience_at_exit{2};

struct OpenWork {
  struct Use {
    const Allocation* allocation;
    BackgroundWork* work;
    bool writes;
    friend auto operator<=>(const Use&, const Use&) = default;
  };

  std::mutex mutex;  // guards both
  std::unordered_set<BackgroundWork*> all;
  std::set<Use> uses;

  auto first_use_of(const Allocation& allocation) const { return uses.lower_bound({&allocation, nullptr, false}); }
};

void say_unheard(const Failure& failure) {
  failure.mark_heard();
  std::fprintf(stderr, "memferry: a request that nobody waited for has failed: %s\n", failure.what());
}

}  // namespace

void BackgroundWork::open() {
  auto& table = per_process<OpenWork>();
  const std::lock_guard lock(table.mutex);
  is_listed_ = true;
  for (const Held& held : held_) ++held.allocation->request_holds;
  table.all.insert(this);
  for (const auto& [allocation, writes] : held_) table.uses.insert({allocation.get(), this, writes});
}

void BackgroundWork::forget_uses() noexcept {
  if (!is_listed_) return;
  auto& table = per_process<OpenWork>();
  const std::lock_guard lock(table.mutex);
  for (auto& [held, writes] : held_) {
    Allocation& allocation = *held;
    table.uses.erase({&allocation, this, writes});
    // The reference goes first, or the user's last one would not know itself as that, and its drop would not wait.
    if (allocation.kind != Allocation::Kind::block && allocation.references.remove_if_above(1))
      static_cast<void>(held.leak());
    --allocation.request_holds;
  }
}

void BackgroundWork::unlist() noexcept {
  if (!is_listed_) return;
  auto& table = per_process<OpenWork>();
  const std::lock_guard lock(table.mutex);
  table.all.erase(this);
}

bool BackgroundWork::reaches(Phase phase, Clock::time_point deadline) {
  const auto is_there = [&] { return phase_ >= phase; };
  if (is_there() || Clock::now() >= deadline) return is_there();
  std::unique_lock lock(mutex_);
  deadline == no_deadline ? changed_.wait(lock, is_there)
                          : static_cast<void>(changed_.wait_until(lock, deadline, is_there));
  return is_there();
}

bool BackgroundWork::await(Phase phase, Clock::time_point deadline) {
  if (has_side_work()) poll_until([&] { return phase_ >= phase || !has_side_work(); }, deadline);
  while (is_interruptible() && deadline - Clock::now() > interrupt_period) {
    if (reaches(phase, deadline_after(interrupt_period))) return true;
    check_interrupt();
  }
  return reaches(phase, deadline);
}

void BackgroundWork::note_progress(Size bytes, bool is_in_storage) noexcept {
  bytes_done_.store(bytes, std::memory_order_release);
  is_in_storage_.store(is_in_storage, std::memory_order_relaxed);
}

void BackgroundWork::enter(Phase phase) noexcept {
  if (phase_ >= phase) return;
  const std::lock_guard lock(mutex_);
  phase_ = phase;
  if (phase != Phase::running) changed_.notify_all();  // nobody waits for that one
}

void BackgroundWork::enter_finished(std::optional<Failure> failure) noexcept {
  using Kept = std::shared_ptr<BackgroundWork>;
  const std::lock_guard lock(mutex_);
  failure_ = std::move(failure);
  phase_ = Phase::finished;
  changed_.notify_all();
  // If there is no memory for this, it is left to the stream's next sync.
  Kept* const kept = is_abandoned_ ? new (std::nothrow) Kept(weak_from_this().lock()) : nullptr;
  const auto let_go_of = [](void* given) { (*std::unique_ptr<Kept>(static_cast<Kept*>(given)))->let_go(); };
  if (kept && !postpone(let_go_of, kept)) delete kept;
}

void BackgroundWork::abandon() noexcept {
  std::unique_lock lock(mutex_);
  is_abandoned_ = true;
  const bool has_finished = phase_ == Phase::finished;
  lock.unlock();
  if (has_finished) let_go();
}

void BackgroundWork::let_go() noexcept {
  if (!has_let_go_.exchange(true)) {
    forget_uses();
    drop_references();
    held_.clear();
  }
  // One that has failed stays listed until somebody has heard of it, since at the latest the exit must tell.
  if (is_concluded_ || !has_failed()) unlist();
}

bool BackgroundWork::has_failed() const {
  const std::lock_guard lock(mutex_);
  return failure_.has_value();
}

std::optional<Failure> BackgroundWork::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void BackgroundWork::leave_failure_to_another() {
  const std::lock_guard lock(mutex_);
  has_told_of_failure_ = true;
  is_reported_by_another_ = true;
}

bool BackgroundWork::has_failed_with(const Failure& failure) const {
  const std::lock_guard lock(mutex_);
  return failure_ && failure_->is_same_as(failure);
}

std::optional<Failure> BackgroundWork::conclude(bool only_unseen) noexcept {
  std::unique_lock lock(mutex_);
  if (!is_concluded_.exchange(true)) {
    std::optional<Failure> bug = failure_of([this] { tell_of_end(!failure_, !is_abandoned_ && !has_let_go_); });
    if (!failure_) failure_ = std::move(bug);
  }
  std::optional<Failure> failure = failure_;
  const bool is_old_news = std::exchange(has_told_of_failure_, true) || (failure && failure->code() == Code::cancelled);
  lock.unlock();
  let_go();
  return only_unseen && is_old_news ? std::nullopt : failure;
}

void BackgroundWork::conclude_at_drop() noexcept {
  if (const std::optional<Failure> failure = conclude_unseen()) say_unheard(*failure);
}

void BackgroundWork::wait_for_those_on(Allocation& allocation, bool writes) {
  Snapshot before;
  if (is_observed()) tell_observers(&Observer::snapshot_requests, allocation, writes, before);
  std::vector<std::pair<std::shared_ptr<BackgroundWork>, bool>> conflicts;
  if (allocation.request_holds != 0) {
    auto& table = per_process<OpenWork>();
    const std::lock_guard lock(table.mutex);
    for (auto use = table.first_use_of(allocation); use != table.uses.end() && use->allocation == &allocation; ++use) {
      if (writes || use->writes) conflicts.emplace_back(use->work->shared_from_this(), use->writes);
    }
  }
  for (const auto& [work, was_writing] : conflicts) {
    work->await(Phase::finished);
    if (!was_writing || !work->has_failed()) continue;
    if (const std::optional<Failure> failure = work->conclude_unseen()) throw Failure(*failure);
  }
  if (before) tell_observers(&Observer::completed, before);
}

bool BackgroundWork::release_or_end_those_on(Allocation& allocation) noexcept {
  auto& table = per_process<OpenWork>();
  if (const std::lock_guard lock(table.mutex); allocation.references.remove_if_above(allocation.request_holds + 1))
    return true;
  Snapshot before;
  if (is_observed()) tell_observers(&Observer::snapshot_requests, allocation, true, before);
  for (;; std::this_thread::yield()) {
    std::unique_lock lock(table.mutex);
    const auto use = table.first_use_of(allocation);
    if (use == table.uses.end() || use->allocation != &allocation) break;
    const std::shared_ptr<BackgroundWork> work = use->work->weak_from_this().lock();
    lock.unlock();
    work->reaches(Phase::finished, no_deadline);
    work->let_go();
  }
  if (before) tell_observers(&Observer::completed, before);
  return false;
}

bool BackgroundWork::drain_abandoned(const Device& device) {
  std::vector<std::shared_ptr<BackgroundWork>> holders;
  {
    auto& table = per_process<OpenWork>();
    const std::lock_guard lock(table.mutex);
    for (const OpenWork::Use& use : table.uses) {
      if (use.allocation->device == &device && use.work->is_abandoned_) holders.push_back(use.work->shared_from_this());
    }
  }
  for (const auto& work : holders) {
    work->await(Phase::finished);
    work->let_go();
  }
  return !holders.empty();
}

void BackgroundWork::settle_all_at_exit() noexcept {
  ignore_errors([] {
    auto& table = per_process<OpenWork>();
    std::vector<std::shared_ptr<BackgroundWork>> all;
    std::unique_lock lock(table.mutex);
    all.reserve(table.all.size());
    for (BackgroundWork* const work : table.all) all.push_back(work->shared_from_this());
    lock.unlock();

    // For as long as any of them gets anywhere. One that stands behind a stalled stream never will.
    const auto wait_while_moving = [&] {
      Size seen = 0;
      for (Clock::time_point moved = Clock::now(); Clock::now() - moved < patience_at_exit;) {
        Size sum = 0;
        bool is_open = false;
        for (const auto& work : all) {
          sum += work->bytes_done() + static_cast<Size>(work->phase());
          is_open = is_open || work->phase() != Phase::finished;
          if (work->is_in_storage_) moved = Clock::now();
        }
        if (!is_open) return;
        if (std::exchange(seen, sum) != sum) moved = Clock::now();
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
    };
    wait_while_moving();
    for (const auto& work : all) {
      if (work->phase() == Phase::finished) continue;
      if (work->is_lasting_ && !work->is_reported_by_another_)
        say_unheard({Code::cancelled, text("the process exits before ", work->what_, " can finish")});
      work->cancel();
    }
    wait_while_moving();
    for (const auto& work : all) {
      const std::lock_guard guard(work->mutex_);
      if (!work->failure_ || work->failure_->code() == Code::cancelled) continue;
      if (!std::exchange(work->has_told_of_failure_, true)) say_unheard(*work->failure_);
    }
  });
}

void AbandonedWork::wait_at_last_drop() noexcept {
  for (const auto& work : std::exchange(list_, {})) {
    work->reaches(BackgroundWork::Phase::finished, no_deadline);
    work->conclude_at_drop();
  }
}

void AbandonedWork::add(List& work) noexcept {
  List over;
  {
    const std::lock_guard lock(mutex_);
    list_.splice(list_.end(), work);
    // Bounds the list of a stream that is never synchronised.
    const bool prunes = list_.size() >= prune_at_;
    for (auto next = list_.begin(); prunes && next != list_.end();) {
      const auto entry = next++;
      if ((*entry)->phase() == BackgroundWork::Phase::finished && !(*entry)->has_failed())
        over.splice(over.end(), list_, entry);
    }
    if (prunes) prune_at_ = std::max(prune_at_, 2 * list_.size());
    count_ = list_.size();
  }
  for (const auto& done : over) done->let_go();
}

bool AbandonedWork::wait_for_each(Clock::time_point deadline, const Failure* heard) {
  // The work stays listed meanwhile, so that another thread's sync waits for it too.
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<BackgroundWork>> all(list_.begin(), list_.end());
  lock.unlock();
  const auto finishes = [&](const auto& work) { return work->await(BackgroundWork::Phase::finished, deadline); };
  if (!std::ranges::all_of(all, finishes)) return false;
  std::optional<Failure> news;
  for (const auto& work : all) {
    if (!work->has_failed() || (heard && work->has_failed_with(*heard))) {
      work->conclude();
    } else if (!news && !heard) {
      news = work->conclude_unseen();
    } else {
      work->let_go();  // its failure is for the next wait
    }
  }
  lock.lock();
  list_.remove_if([](const auto& work) { return work->is_concluded(); });
  count_ = list_.size();
  lock.unlock();
  if (news) throw Failure(*news);
  return true;
}

}  // namespace mfy
