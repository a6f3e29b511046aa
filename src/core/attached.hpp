// An allocation that is the user's own memory: borrowed, pinned, imported or adopted.
#pragma once

#include <functional>

#include "base/range_index.hpp"
#include "core/pin_registry.hpp"

namespace mfy {

class AttachedTable;

/// Also serves, with no memory, to keep something alive until queued work is done.
class Attached final : public Allocation {
 public:
  /// Holds a reference to the device until it is dropped.
  static Ref<Attached> create(Device& device, Memory memory, Size size);
  ~Attached() override;

  /// Counts this handle among the users of `covering`, which cover `host_range`.
  void hold_pins(Registrations covering, Range host_range);

  /// Adds to the owners while other threads may have references.
  void add_owner(std::shared_ptr<void> owner);

  Range range;                     // what its table lists it under
  AttachedTable* table = nullptr;  // set by the table
  bool waits_when_dropped = false;

  // Destroyed from the last to the first: the owners are told when the driver has let go.
  std::vector<std::shared_ptr<void>> owners;
  std::function<void()> check_lender;  // if it is revocable: fails once the memory is gone
  Registrations pins;
  std::unique_ptr<Storage> storage;
  Ref<Allocation> twin;

  // While it is deferred.
  Attached* next_deferred = nullptr;

 private:
  void drop() noexcept override;
  void ask_lender() const override { check_lender(); }
};

/// A device's live imports by their homes, or its adopted memory by device address.
class AttachedTable {
 public:
  /// The live entry that touches `range` first, or null.
  Ref<Attached> first_touching(Range range) const;
  /// Returns false if `entry.range` touches another entry. An entry whose bytes are those of one that was dropped
  /// under queued work inherits that work.
  bool insert(Attached& entry);
  void erase(Attached& entry) noexcept;

 private:
  struct Unfinished {
    Range range;
    Timeline* timeline;
    Size tick;
  };

  ReadMostlyLock lock_;  // guards all below
  RangeIndex<Attached> index_;
  std::vector<Unfinished> unfinished_;
};

}  // namespace mfy
