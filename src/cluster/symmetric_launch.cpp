#include "cluster/symmetric_launch.hpp"

#include "buffer/allocate.hpp"
#include "buffer/native.hpp"
#include "device/observed.hpp"
#include "transfer/commands.hpp"
#include "transfer/copy.hpp"

namespace mfy {
namespace {

struct StandIn {
  Slice own;
  BufferRef before;  // pinned: what the kernel was given
  BufferRef on_device;
  bool is_written = false;
};

BufferRef copy_of(Stream& stream, const Slice& slice, Memory memory) {
  BufferRef made(allocate(stream.device(), memory, {.bytes = slice.size, .stream = &stream.timeline()}), 0, slice.size);
  copy(stream, slice, made.slice);
  return made;
}

/// Only the bytes that the kernel has changed, since a halo or another rank's put may have arrived in the others.
void write_back(Stream& stream, const StandIn& stand_in) {
  const BufferRef after = copy_of(stream, stand_in.on_device.slice, Memory::pinned);
  const Size size = stand_in.own.size;
  const auto merge = [size, own = stand_in.own.host(), was = stand_in.before.slice.host(), is = after.slice.host()] {
    for (Size i = 0; i < size; ++i) {
      // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): all three are host memory
      if (is[i] != was[i]) own[i] = is[i];
    }
  };
  const std::array accesses{Access{stand_in.own.allocation, true}, Access{stand_in.before.slice.allocation, false},
                            Access{after.slice.allocation, false}};
  const MemoryAccess touch{stand_in.own, true};
  observed(stream, {"kernel's write-back", Operation::Kind::other, Timing::queued, {&touch, 1}},
           [&] { run_on_cpu(stream, accesses, size, Timing::queued, merge, [&] { return merge; }); });
}

}  // namespace

void launch_with_symmetric(Stream& stream, Kernel& kernel, const Grid& grid, std::span<Argument> arguments) {
  const auto needs_one = [&](const Slice& slice) {
    return slice.size != 0 && slice.allocation->revocable && slice.is_host_memory() &&
           kernel_address_of_host(stream.device(), slice) == 0;
  };
  std::vector<StandIn> stand_ins;
  for (Argument& argument : arguments) {
    const Slice own = argument.slice;
    if (!needs_one(own)) continue;
    const bool writes = argument.kind == ArgumentKind::buffer;
    check_access(own, writes);
    StandIn* same = nullptr;
    for (StandIn& other : stand_ins) {
      if (other.own.allocation != own.allocation || !overlaps(other.own.offset, other.own.size, own.offset, own.size))
        continue;
      if (other.own.offset == own.offset && other.own.size == own.size) {
        same = &other;
      } else if (writes || other.is_written) {
        fail(Code::overlap,
             "two arguments of the kernel are overlapping slices of symmetric memory, and one is written");
      }
    }
    if (!same) {
      BufferRef before = copy_of(stream, own, Memory::pinned);
      BufferRef on_device = copy_of(stream, before.slice, Memory::device);
      same = &stand_ins.emplace_back(StandIn{own, std::move(before), std::move(on_device)});
    }
    same->is_written |= writes;
    argument.slice = same->on_device.slice;
  }
  launch(stream, kernel, grid, arguments);
  for (const StandIn& each : stand_ins) {
    if (each.is_written) write_back(stream, each);
  }
}

}  // namespace mfy
