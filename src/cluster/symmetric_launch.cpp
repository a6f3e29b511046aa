#include "cluster/symmetric_launch.hpp"

#include "buffer/allocate.hpp"
#include "buffer/native.hpp"
#include "transfer/copy.hpp"

namespace mfy {

void launch_with_symmetric(Stream& stream, Kernel& kernel, const Grid& grid, std::span<Argument> arguments) {
  struct StandIn {
    Slice own;
    BufferRef on_device{};
    bool is_written = false;
  };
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
      same = &stand_ins.emplace_back(StandIn{own});
      same->on_device = BufferRef(
          allocate(stream.device(), Memory::device, {.bytes = own.size, .stream = &stream.timeline()}), 0, own.size);
      copy(stream, own, same->on_device.slice);
    }
    same->is_written |= writes;
    argument.slice = same->on_device.slice;
  }
  launch(stream, kernel, grid, arguments);
  for (const StandIn& each : stand_ins) {
    if (each.is_written) copy(stream, each.on_device.slice, each.own);
  }
}

}  // namespace mfy
