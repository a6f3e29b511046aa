// A team's symmetric memory and scratch. Everything that allocates or frees is collective, and is agreed on first.
#pragma once

#include <mutex>

#include "cluster/agreement.hpp"
#include "memory/allocation.hpp"

namespace mfy {

class Team;

class Heap {
 public:
  explicit Heap(Team& team) : team_(team) {}

  /// Pinned or device.
  Memory memory() const;

  // A rank whose own arguments were bad takes part all the same, with that failure as its `objection`.

  /// No allocation if all ranks ask for no bytes.
  Ref<Allocation> allocate(Size bytes, std::optional<Failure> objection);
  /// Calls `drop_handle` once the ranks have agreed, for the one reference that the caller has.
  void free(Slice whole, std::optional<Failure> objection, const std::function<void()>& drop_handle);

  /// `scratch` is the number that an earlier call returned, or 0 for a new one.
  Size reserve_scratch(Size scratch, Size bytes, std::optional<Failure> objection);
  void release_scratch() { free_where(Call::release_scratch, true); }
  void free_all() { free_where(Call::close, false); }

  /// Frees what every rank has dropped.
  void sweep();

  // These are local.

  /// Whether there is memory with no handle and no unfinished work. Does not wait.
  bool has_dropped_memory();
  void drop_scratch(Size scratch);
  BufferRef scratch_side(Size scratch, Memory side);
  HeapBlock locate(Slice slice);

 private:
  struct Entry {
    Size serial = 0;   // the same on all ranks
    Size scratch = 0;  // the scratch that it serves, if any
    Ref<Allocation> memory;
    Ref<Allocation> host_side;  // of a scratch
    HeapBlock block;
    bool scratch_is_dropped = false;
  };

  template <class Test>
  std::vector<Entry> entries_where(Test&& wanted);
  void check_size(Size bytes) const;
  Entry add(Call call, Size bytes, Size scratch, Ref<Allocation> host_side);
  Ref<Allocation> attach(HeapBlock block, Size bytes);
  void remove(Entry entry);
  void free_where(Call call, bool only_scratch);
  static bool has_no_handle(const Entry& entry);
  std::vector<Entry> dropped_entries();
  static void check_unused(const Entry& entry, int callers_handles);

  Team& team_;
  std::atomic<bool> is_empty_{true};
  std::mutex mutex_;  // guards all below
  std::vector<Entry> entries_;
  Size last_serial_ = 0;
  Size last_scratch_ = 0;
};

}  // namespace mfy
