// A Queue whose commands are the CPU's work, on storage whose address is a host address.
#pragma once

#include "backend/host/command_list.hpp"

namespace mfy {

/// Subclasses say when the commands run.
class CpuQueue : public Queue {
 public:
  void write(const std::byte* from, Place to, Size bytes) override;
  void read(Place from, std::byte* to, Size bytes) override;
  void copy(Place from, Place to, Size bytes) override;
  void copy_box(CopyEnd from, CopyEnd to, const Box& box) override;
  void copy_pieces(CopyEnd from, CopyEnd to, const Pieces& pieces, bool is_locked) override;
  void fill(Place to, Size bytes, std::span<const std::byte> pattern) override;
  void call(HostWork work) override;
  std::shared_ptr<Fence> record_fence(bool timed) override;
  bool wait(const std::shared_ptr<Fence>& fence) override;
  void finish() override;
  /// A command that fails drops those after it.
  bool has_stopped() noexcept override { return Queue::has_stopped() || commands_->has_failed(); }

 protected:
  /// A fence runs the work before it from its `polls_to_run`-th poll on; never, if that is zero.
  explicit CpuQueue(unsigned polls_to_run) : polls_to_run_(polls_to_run) {}
  /// Its fences run the work before them whenever they are asked, even by the library's own bookkeeping.
  virtual bool runs_at_a_peek() const { return false; }
  virtual void push(CommandList::Command command) = 0;

  const std::shared_ptr<CommandList> commands_ = std::make_shared<CommandList>();

 private:
  unsigned polls_to_run_;
};

}  // namespace mfy
