// A strided or batched copy as the checker, the trace and the log are told of it: with its exact bytes.
#pragma once

#include "device/observed.hpp"
#include "transfer/operand.hpp"

namespace mfy {

/// Nothing if there are more than `most`.
std::optional<std::vector<Range>> runs_of(const Strides& strides, Role role, Size most);
std::optional<std::vector<Range>> runs_of(const Pieces& pieces, Role role, Size most);

/// `home`: for a publish or a fetch, the side that is the home. Both operands are then the import.
template <class Shape, class Work>
Transfer observed(Stream& stream, const Operand& from, const Operand& to, const Shape& shape, std::optional<Role> home,
                  Work&& work) {
  if (!is_observed()) [[likely]] {
    return work();
  }
  const std::array<ListRuns, 2> runs{[&](Size most) { return runs_of(shape, source, most); },
                                     [&](Size most) { return runs_of(shape, destination, most); }};
  std::array<MemoryAccess, 2> touches;
  for (const Role role : {source, destination}) {
    const Operand& side = role == source ? from : to;
    const Slice slice = side.slice.allocation ? side.slice : MemoryAccess::of(side.range, false).slice;
    touches[role] = {slice, role == destination, role == home, &runs[role]};
  }
  constexpr auto names = std::is_same_v<Shape, Strides>
                             ? std::array{"strided copy", "strided upload", "strided download"}
                             : std::array{"batched copy", "batched upload", "batched download"};
  const Timing timing = home ? Timing::finished : timing_of(from, to);
  const char* const name = !home ? names.at(static_cast<Size>(timing)) : home == source ? "publish" : "fetch";
  return observe(stream, {name, Operation::Kind::transfer, timing, touches}, std::ref(work));
}

}  // namespace mfy
