// Finds out that memory has been unmapped, also when something else has been mapped in its place since.
#pragma once

#include "base/checked.hpp"

namespace mfy {

/// Whether every page under `range` is mapped.
bool is_mapped(Range range) noexcept;

/// Gives the first whole page of a range the NUMA policy "local", which acts as the default does and goes with the
/// mapping. Without a whole page, in shared memory, or where the system refuses, only holes are found.
class MappingMark {
 public:
  explicit MappingMark(Range range);
  MappingMark(const MappingMark&) = delete;
  MappingMark& operator=(const MappingMark&) = delete;
  ~MappingMark();

  bool is_intact() const noexcept;

 private:
  Range range_;
  Size page_ = 0;  // zero if none is marked
};

}  // namespace mfy
