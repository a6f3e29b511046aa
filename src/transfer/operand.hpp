// One side of a strided or batched copy as the user names it, and the checks that both kinds share.
#pragma once

#include "transfer/scattered_steps.hpp"

namespace mfy {

/// A slice or, if that has no allocation, a host range.
struct Operand {
  Slice slice;
  Range range;

  static Operand of(Slice slice) { return {slice, {}}; }
  static Operand of(Range range) { return {{}, range}; }
  Size size() const { return slice.allocation ? slice.size : range.size(); }
  Operand part(Range bytes) const;
};

/// How far `to` starts after `from`, if they have bytes in common or one lies in the other's home.
std::optional<std::int64_t> shift_between(const Operand& from, const Operand& to);

/// Fails if a command may not read the one and write the other. Neither is empty.
Spans checked_spans(Stream& stream, const Operand& from, const Operand& to);

/// What the caller of a copy between these is promised.
Timing timing_of(const Operand& from, const Operand& to);

}  // namespace mfy
