#include "transfer/device_kernels.hpp"

#include <bit>

#include "base/cpu/cpu_convert.hpp"
#include "base/cpu/cpu_scatter.hpp"
#include "buffer/allocate.hpp"
#include "transfer/plan/spans.hpp"
#include "transfer/rearrange.h"

namespace mfy {

// By KernelForm. The build makes them from rearrange.h, and leaves empty what it has no compiler for.
extern const char* const rearrange_code[kernel_form_count];

namespace {

static_assert(sizeof(Piece) == 24 && offsetof(Piece, bytes) == 16);

constexpr Size widest_kernel_unit = 16;
// An item's index has 32 bits.
constexpr Size most_items = gib;
// A grid is a multiple of this, so that every driver finds a good group size.
constexpr Size group_items = 256;
// On a GPU, the items of one piece read neighbouring words. A CPU does best with one item a piece.
constexpr Size most_lanes = 256;

// Numbers that no user's Kernel has.
enum class Own : Size { strided = unlimited, table = unlimited - 1 };

const char* code_for(Device& device) { return rearrange_code[static_cast<Size>(device.description().kernel_form)]; }

Program& program_of(Device& device, Own kernel) {
  if (Program* built = device.programs().find(static_cast<Size>(kernel))) return *built;
  return device.programs().get(*device.backend(), static_cast<Size>(kernel),
                               {kernel == Own::strided ? "mfy_copy_strided" : "mfy_copy_table", code_for(device), ""});
}

/// An endpoint as a kernel takes it: a whole buffer or an address, and an offset from that.
struct KernelOperand {
  LaunchArgument buffer;
  Size offset = 0;
  Size skew = 0;  // how far the buffer's start lies from a multiple of the largest unit
};

/// A buffer that wraps the user's memory is aligned as that is.
Size start_of_buffer(const Endpoint& end) {
  return end.visible ? address_of(end.visible) - end.place.offset : end.place.storage->address;
}

KernelOperand operand_of(Device& device, const Endpoint& end, ArgumentKind kind) {
  const Place place = end.place;
  if (!place.storage) {
    const Size address =
        end.is_hull ? address_of(end.host) : device.pins().device_address(*device.backend(), end.host_range());
    return {{kind, end.size(), nullptr, {}, address}, 0, address % widest_kernel_unit};
  }
  return {{kind, place.storage->size, nullptr, {place.storage, 0}, place.storage->address},
          place.offset,
          start_of_buffer(end) % widest_kernel_unit};
}

std::byte* host_pointer(const KernelOperand& operand) { return pointer_at(operand.buffer.address + operand.offset); }

template <class Job>
LaunchArgument value_of(const Job& job) {
  return {ArgumentKind::value, sizeof job, &job, {}, 0};
}

Grid grid_of(Size items) { return {1, {round_up(items, group_items), 1, 1}}; }

mfy_number_format format_of(Number number) {
  constexpr std::array<mfy_number_format, number_count> formats{{{11, 52}, {8, 23}, {5, 10}, {8, 7}, {0, 8}}};
  return formats.at(static_cast<Size>(number));
}

/// Makes the run an axis of the widest units that every address allows, and returns their size.
unsigned split_run(Strides& outer, Size from_start, Size to_start) {
  Size all =
      widest_kernel_unit | outer.run | (from_start + outer.offset[source]) | (to_start + outer.offset[destination]);
  for (const auto& axis : outer.axes) all |= magnitude(axis.stride[source]) | magnitude(axis.stride[destination]);
  const auto unit = static_cast<std::int64_t>(alignment_of(all));
  if (outer.run != magnitude(unit)) outer.axes.push_back({outer.run / magnitude(unit), {unit, unit}});
  return static_cast<unsigned>(unit);
}

/// Leaves in `outer` the axes that the kernel has no room for. The offsets are left to the caller.
mfy_strided_job take_job(Strides& outer, Size from_start, Size to_start, std::optional<Conversion> conversion) {
  mfy_strided_job job{};
  if (conversion) {
    job.from_format = format_of(conversion->number[source]);
    job.to_format = format_of(conversion->number[destination]);
  } else {
    job.unit = split_run(outer, from_start, to_start);
  }
  for (job.items = 1; job.rank < MFY_KERNEL_AXES && !outer.axes.empty(); ++job.rank) {
    const Strides::Axis axis = outer.take(outer.axes.size() - 1);
    job.items *= job.count[job.rank] = static_cast<unsigned>(axis.count);
    job.from_stride[job.rank] = static_cast<Size>(axis.stride[source]);
    job.to_stride[job.rank] = static_cast<Size>(axis.stride[destination]);
  }
  return job;
}

}  // namespace

bool kernels_reach(Device& device, const Endpoint& end) {
  if (end.is_hull && end.pinned) return true;
  return end.place.storage || (end.pinned && !end.has_seams && device.description().has_addresses &&
                               device.pins().device_address(*device.backend(), end.host_range()) != 0);
}

bool kernels_may_convert(const Endpoint& end, const Converted& shape, Role role) {
  if (!end.place.storage) return true;  // they meet its numbers in a workspace
  Size all = start_of_buffer(end) + end.place.offset + shape.elements.offset[role];
  for (const auto& axis : shape.elements.axes) all |= magnitude(axis.stride[role]);
  return kernels_may_touch(end, role) && all % shape.conversion.width(role) == 0;
}

Workspace Workspace::take(Stream& stream, Size bytes) {
  Device& device = stream.device();
  bytes = std::min(bytes, largest_workspace);
  if (!has_kernels(device)) return {};
  auto& shared = stream.shared_workspace;
  std::shared_ptr<const Ref<Allocation>> memory;
  if (shared) {
    const std::lock_guard lock(shared->lock);
    memory = shared->memory.lock();
  }
  if (!memory || (*memory)->size < bytes) {
    const BlockRequest request{
        .bytes = shared ? std::bit_ceil(bytes) : bytes, .stream = &stream.timeline(), .may_follow = false};
    const auto take_new = [&] {
      memory = std::make_shared<Ref<Allocation>>(allocate(device, Memory::device, request));
    };
    if (request.bytes > room_in(device, Memory::device) || !ignore_errors(take_new)) return {};
    if (shared) {
      const std::lock_guard lock(shared->lock);
      shared->memory = memory;
    }
  }
  return {memory, Endpoint::of(device, Slice::of(**memory).part(0, bytes))};
}

bool has_kernels(Device& device) {
  if (device.description().runs_host_kernels()) return true;
  if (device.lacks_own_kernels || *code_for(device) == '\0') return false;
  try {
    for (const Own kernel : {Own::strided, Own::table}) program_of(device, kernel);
    return true;
  } catch (const Failure& failure) {
    device.lacks_own_kernels = !failure.is_shortage();  // a build takes too long to fail at each copy
    return false;
  }
}

void launch_strided(Stream& stream, const Endpoints& ends, const Strides& strides,
                    std::optional<Conversion> conversion) {
  Device& device = stream.device();
  const KernelOperand in = operand_of(device, ends[source], ArgumentKind::const_buffer);
  const KernelOperand out = operand_of(device, ends[destination], ArgumentKind::buffer);
  const std::array accesses = accesses_of(ends);
  if (device.description().runs_host_kernels()) {
    return stream.submit_host_work(accesses, [=] {
      if (conversion) return cpu_copy(host_pointer(out), host_pointer(in), Converted{strides, *conversion});
      cpu_copy(host_pointer(out), host_pointer(in), strides);
    });
  }
  Program& program = program_of(device, Own::strided);
  const Strides ordered =
      conversion ? Converted{strides, *conversion}.ordered_by(destination).elements : strides.ordered_by(destination);
  stream.submit(accesses, [&](Queue& queue, Tick) {
    for (Size at = 0; at < ordered.bytes();) {
      Strides outer = ordered.part_at(at, most_items);
      at += outer.bytes();
      mfy_strided_job job = take_job(outer, in.skew + in.offset, out.skew + out.offset, conversion);
      for (Size index = 0; index < outer.runs(); ++index) {
        const std::array offset = outer.offset_at(index);
        job.from_offset = in.offset + offset[source];
        job.to_offset = out.offset + offset[destination];
        queue.launch(program, grid_of(job.items), std::array{in.buffer, out.buffer, value_of(job)});
      }
    }
  });
}

void launch_table(Stream& stream, const Endpoints& ends, const Endpoint& table, Size bytes,
                  std::optional<Conversion> conversion) {
  const Size count = table.size() / sizeof(Piece);
  Device& device = stream.device();
  const Description& description = device.description();
  const KernelOperand list = operand_of(device, table, ArgumentKind::const_buffer);
  const KernelOperand in = operand_of(device, ends[source], ArgumentKind::const_buffer);
  const KernelOperand out = operand_of(device, ends[destination], ArgumentKind::buffer);
  const std::array accesses{table.read(), ends[source].read(), ends[destination].write()};
  if (description.runs_host_kernels()) {
    const std::span pieces(reinterpret_cast<const Piece*>(host_pointer(list)), count);
    return stream.submit_host_work(accesses,
                                   [=] { cpu_copy(host_pointer(out), host_pointer(in), pieces, conversion); });
  }
  const Size lanes =
      description.kind == DeviceKind::cpu ? 1 : std::clamp<Size>(bytes / count / widest_kernel_unit, 1, most_lanes);
  const auto narrow = [](auto value) { return static_cast<unsigned>(value); };
  const mfy_pieces_job job{list.offset,
                           in.offset,
                           out.offset,
                           narrow(count),
                           narrow(std::bit_width(lanes) - 1),
                           narrow(in.skew),
                           narrow(out.skew),
                           conversion ? format_of(conversion->number[source]) : mfy_number_format{},
                           conversion ? format_of(conversion->number[destination]) : mfy_number_format{}};
  Program& program = program_of(device, Own::table);
  stream.submit(accesses, [&](Queue& queue, Tick) {
    queue.launch(program, grid_of(count << job.lane_bits),
                 std::array{list.buffer, in.buffer, out.buffer, value_of(job)});
  });
}

}  // namespace mfy
