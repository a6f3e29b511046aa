#include "device/operation.hpp"

#include "base/escape.hpp"
#include "memory/label.hpp"

namespace mfy {

std::string name_of(const MemoryAccess& touch) {
  if (!touch.slice.allocation) return "host memory";
  return text(touch.at_home ? "the home of " : "", name_of(*touch.slice.allocation));
}

std::string describe(const Operation& operation) {
  std::string out = text("the ", operation.planned ? "background " : "", operation.name);
  if (!operation.subject.empty()) out += text(" of ", in_quotes(operation.subject));
  const std::span<const MemoryAccess> touches = operation.touches;
  const bool is_transfer = operation.kind == Operation::Kind::transfer;
  if (touches.empty() || (!is_transfer && !operation.subject.empty())) return out;
  if (!operation.subject.empty()) {
    return text(out, touches.front().writes ? " to " : " from ",
                touches.size() == 1 ? name_of(touches.front()) : text(touches.size(), " buffers"));
  }
  const Allocation* const first = touches.front().slice.allocation;
  if (!is_transfer || touches.front().at_home || touches.back().at_home) return text(out, " of ", name_of(*first));
  return text(out, " from ", name_of(touches.front()), " to ", name_of(touches.back()));
}

}  // namespace mfy
