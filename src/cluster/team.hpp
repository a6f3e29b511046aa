// A team: its engine, and the operations that are under way on it.
//
// Its mutex comes before all the locks of the core. No owner is called under it, and no stream of the user's is waited
// for. The mutex of its heap is never held with any other.
//
// Operations advance in each call on the team, and by the two ways of progress.hpp.
#pragma once

#include <list>
#include <thread>

#include "cluster/agreement.hpp"
#include "cluster/balance.hpp"
#include "cluster/heap.hpp"
#include "cluster/operation.hpp"
#include "device/stream.hpp"
#include "transfer/scheduler/progress_thread.hpp"

namespace mfy {

/// A message of up to this size travels inside its sender's note.
inline constexpr Size inline_up_to = 64 * kib;
using NoteMemory = std::unique_ptr<std::array<std::byte, cache_line + inline_up_to>>;

class Team : public Counted<Team> {
 public:
  // They move between lists without allocating, as a failure then would leave the engine with the user's memory.
  using Operations = std::list<std::shared_ptr<TeamOperation>>;

  /// Collective. With no device, the default one for this rank. An `objection` fails it on all ranks.
  static Ref<Team> create(std::unique_ptr<Engine> engine, Device* given, std::optional<Failure> objection);
  ~Team();
  /// Collective.
  void close();

  Device& device() const { return *device_; }
  const EngineFacts& facts() const { return engine_->facts; }
  Heap& heap() { return heap_; }

  /// Fails if the team is closed or broken, or its engine has been finalised.
  void check();

  /// A check that fails once the engine has been finalised. It takes no lock, and may outlive the team.
  std::function<void()> heap_check() const;

  /// Starts all or none. Messages advance side by side.
  void start_messages(std::span<const std::shared_ptr<TeamOperation>> messages);
  /// Collectives advance one after another, so that the engine sees them in one order on all ranks.
  void start_collective(const std::shared_ptr<TeamOperation>& collective);
  /// Each of these advances all operations. Neither reports the failure of this one.
  bool has_finished(const TeamOperation& operation);
  void wait(const TeamOperation& operation);
  /// Advances all operations once.
  void progress();
  Operations unfinished_operations();
  /// The calling thread goes on to other things, and what is unfinished is to advance meanwhile.
  void leave_to_advance() noexcept;

  // For progress.cpp. A failure is left for whoever waits.

  /// Returns whether this thread has left operations unfinished.
  bool advance_for_this_thread() noexcept;
  Polled advance_in_background() noexcept;

  /// Collective. Messages go on meanwhile, since another rank may need one of them to get here.
  /// Afterwards it frees the symmetric memory that all ranks have dropped.
  Verdict agree(Vote vote);
  /// Collective, once the ranks have agreed on it: each value becomes the greatest of all ranks'.
  void maximum(std::span<std::int64_t> values);

  template <class Use>
  auto with_engine(Use&& use) {
    const std::lock_guard lock(mutex_);
    return use(*engine_);
  }

  // For operations, under the lock.

  Engine& engine() { return *engine_; }
  Balance& balance() { return balance_; }
  /// Staging has streams of its own, so that it never queues behind the user's later work.
  Stream& staging_stream(bool outbound);
  /// After a failure no event tells when a copy is over, and none may outlive the call that reports it.
  void wait_out_staging() noexcept;
  /// Room for a note and its message, which is not cleared.
  NoteMemory take_note_memory();
  void return_note_memory(NoteMemory memory) noexcept;
  /// A piece has got further, so it is worth asking again soon.
  void note_movement() { has_moved_ = true; }
  /// A number below message_lanes that no other unfinished receive has.
  int take_lane();
  void return_lane(int lane) { free_lanes_.push_back(lane); }

 private:
  Team(std::unique_ptr<Engine> engine, Ref<Device> device);
  void check_locked();
  template <class Step>
  void guarding_engine(Step&& step);
  /// Up to `polls` times, until an operation is over.
  void advance(unsigned polls);
  void advance_locked();
  void check_balance(Size own_unfinished);

  const Ref<Device> device_;
  const std::shared_ptr<Engine> engine_;
  Heap heap_;
  std::atomic<std::thread::id> left_by_;  // the thread in whose waits it advances, while it has operations

  std::mutex mutex_;  // guards the engine and all below
  bool closed_ = false;
  std::optional<Failure> breakage_;
  Operations messages_;
  Balance balance_;
  Operations collectives_;
  Operations over_;  // they have yet to let go of their buffers, which only the user's threads do
  bool has_moved_ = false;
  std::array<NoteMemory, 32> spare_notes_;
  Size spare_note_count_ = 0;
  std::array<Ref<Stream>, 2> staging_streams_;
  std::vector<int> free_lanes_;  // has room for all
  int lanes_made_ = 0;
};

}  // namespace mfy
