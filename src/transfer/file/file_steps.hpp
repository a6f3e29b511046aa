// What the spans of reads and of writes share. With a stream, their bytes pass through the staging ring and that
// stream's device; with none, the CPU reaches the memory, and the file is read or written in place.
#pragma once

#include "base/cpu/cpu_scatter.hpp"
#include "transfer/commands.hpp"
#include "transfer/scheduler/copy_spans.hpp"

namespace mfy {

/// A span that is read or written in place only paces the reports of progress and the answer to a cancellation.
inline constexpr Size span_in_place = 16 * mib;

inline Step copy_step(Stream& stream, std::vector<Endpoints> copies) {
  return Step::on_device(stream, [&stream, copies = std::move(copies)] {
    for (const Endpoints& ends : copies) submit_copy(stream, ends);
  });
}

/// Moves parts of a tensor to or from the start of their staging memory, where they lie in the file's order. A device
/// is given its bytes in its own order, so then the CPU rearranges them, into a second copy after the first.
class Rearranger {
 public:
  Rearranger(Stream& stream, Role tensor_role, const Slice& tensor, const Strides& strides)
      : role_(tensor_role), side_(side_of(stream, Endpoint::of(stream.device(), tensor), strides)) {}

  Size copies() const { return side_.stream() ? 2 : 1; }
  Size largest_span() const { return side_.largest_span(); }

  /// In the order that the bytes take.
  void add_steps(std::vector<Step>& steps, const Strides& part, std::byte* staging) const {
    if (!side_.stream()) return steps.push_back(side_.step(part, staging));
    const Strides on_device = part.with_dense(other_than(role_)).ordered_by(role_);
    std::array<std::byte*, 2> memory{staging, staging};
    memory[role_] += part.bytes();
    const StridedTasks rearrange(memory[destination], memory[source], on_device.with_dense(role_), 0);
    if (role_ == source) steps.push_back(side_.step(on_device, memory[role_]));
    steps.push_back(Step::on_host(Workers::cpu, rearrange));
    if (role_ == destination) steps.push_back(side_.step(on_device, memory[role_]));
  }

 private:
  StagedSide side_of(Stream& stream, const Endpoint& end, const Strides& strides) const {
    if (end.host) return StagedSide::by_cpu(role_, end, strides.bytes());
    // What counts is how one span lies on the device, which may be in narrow rows where the whole tensor is dense.
    const Strides in_file_order = strides.ordered_by(other_than(role_));
    const Strides typical = in_file_order.part_at(0, span_bytes(strides.bytes(), 0)).ordered_by(role_);
    return StagedSide::by_device(stream, role_, end, typical, strides.bytes());
  }

  Role role_;
  StagedSide side_;
};

}  // namespace mfy
