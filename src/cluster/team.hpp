// A team: its engine, and the operations that are under way on it.
//
// Its mutex comes before all the locks of the core. No owner is called under it, and no stream of the user's is waited
// for. The mutex of its heap is never held with any other.
#pragma once

#include <list>

#include "cluster/agreement.hpp"
#include "cluster/balance.hpp"
#include "cluster/heap.hpp"
#include "cluster/operation.hpp"
#include "device/stream.hpp"

namespace mfy {

class Team : public Counted<Team> {
 public:
  static constexpr int tag_count = 32768;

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
  void start_messages(std::initializer_list<std::shared_ptr<TeamOperation>> messages);
  /// Collectives advance one after another, so that the engine sees them in one order on all ranks.
  void start_collective(const std::shared_ptr<TeamOperation>& collective);
  /// Each of these advances all operations. Neither reports the failure of this one.
  bool has_finished(const TeamOperation& operation);
  void wait(const TeamOperation& operation);

  /// Collective. Messages go on meanwhile, since another rank may need one of them to get here.
  Verdict agree(Vote vote);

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
  /// A number below tag_count that no other unfinished receive has.
  int take_lane();
  void return_lane(int lane) { free_lanes_.push_back(lane); }

 private:
  // They move between lists without allocating, as a failure then would leave the engine with the user's memory.
  using Operations = std::list<std::shared_ptr<TeamOperation>>;

  Team(std::unique_ptr<Engine> engine, Ref<Device> device);
  void check_locked();
  template <class Step>
  void guarding_engine(Step&& step);
  void advance();
  Operations unfinished_operations();
  void check_balance(Size own_unfinished);

  const Ref<Device> device_;
  const std::shared_ptr<Engine> engine_;
  Heap heap_;

  std::mutex mutex_;  // guards the engine and all below
  bool closed_ = false;
  std::optional<Failure> breakage_;
  Operations messages_;
  Balance balance_;
  Operations collectives_;
  std::array<Ref<Stream>, 2> staging_streams_;
  std::vector<int> free_lanes_;  // has room for all
  int lanes_made_ = 0;
};

}  // namespace mfy
