// The steps of a strided copy.
#include "base/cpu/cpu_scatter.hpp"
#include "transfer/ring.hpp"
#include "transfer/scattered_steps.hpp"

namespace mfy {
namespace {

void enqueue_boxes(Queue& queue, const Spans& ends, const Boxes& boxes) {
  for (Size index = 0; index < boxes.outer.runs(); ++index) {
    const std::array offset = boxes.outer.offset_at(index);
    queue.copy_box(driver_end(ends[source]) + offset[source], driver_end(ends[destination]) + offset[destination],
                   boxes.box);
  }
}

/// Returns the operation's tick.
Tick submit_boxes(Stream& stream, const Spans& ends, const Strides& strides) {
  const Boxes boxes = boxes_of(strides);
  Tick submitted{};
  stream.submit(accesses_of(ends), [&](Queue& queue, Tick tick) {
    submitted = tick;
    enqueue_boxes(queue, ends, boxes);
  });
  return submitted;
}

Spans with_end(Spans ends, Role role, const Span& end) {
  ends[role] = end;
  return ends;
}

/// Queues one part between host memory and the device's end. The driver moves it as it lies on the host, to or from
/// the workspace, and a kernel does the rest. `part` is in the host's order. Returns the tick that touches the host.
Tick submit_through(Stream& stream, const Spans& ends, const Strides& part, const Span& workspace) {
  const Role host = host_role(ends);
  const Role device = other_than(host);
  const auto rearrange = [&] {
    const Spans on_device = with_end(ends, host, workspace);
    launch_strided(stream, on_device[source], on_device[destination], part.with_dense(host));
  };
  if (host == destination) rearrange();
  const Tick tick = submit_boxes(stream, with_end(ends, device, workspace), part.with_dense(device));
  if (host == source) rearrange();
  return tick;
}

Ref<Allocation> workspace_for(Stream& stream, Size bytes) {
  return has_kernels(stream.device()) ? take_workspace(stream, bytes) : Ref<Allocation>();
}

}  // namespace

DriverLoad load_of(const Strides& strides) {
  const Boxes boxes = boxes_of(strides);
  return {strides.bytes(), strides.bytes() / boxes.box.width, boxes.outer.runs()};
}

bool side_is_light(const Description& device, const Strides& strides, Role role) {
  return load_of(strides.ordered_by(role).with_dense(other_than(role))).is_light(device);
}

void hand_to_driver(Stream& stream, const Spans& ends, const Strides& strides) { submit_boxes(stream, ends, strides); }

bool run_kernel(Stream& stream, const Spans& ends, const Strides& strides) {
  if (!has_kernels(stream.device())) return false;
  launch_strided(stream, ends[source], ends[destination], strides);
  return true;
}

bool pack_on_device(Stream& stream, const Spans& ends, const Strides& strides) {
  const Strides ordered = strides.ordered_by(host_role(ends));
  const Ref<Allocation> workspace = workspace_for(stream, std::min(ordered.bytes(), largest_step));
  if (!workspace) return false;
  for (Size at = 0; at < ordered.bytes();) {
    const Strides part = ordered.part_at(at, workspace->size);
    submit_through(stream, ends, part, span_of(stream, *workspace));
    at += part.bytes();
  }
  return true;
}

bool pack_on_host(Stream& stream, const Spans& ends, const Strides& strides) {
  const Role host = host_role(ends);
  const Role device = other_than(host);
  const Strides ordered = strides.ordered_by(device);
  const Size bytes = ordered.bytes();
  const Size step = std::min({Ring::step_for(bytes), largest_step, bytes});
  // Without a workspace the driver scatters, which is slow but still takes the host's side off its hands.
  const Ref<Allocation> workspace =
      side_is_light(stream.device().description(), ordered, device) ? Ref<Allocation>() : workspace_for(stream, step);

  Ring ring(stream);
  for (Size at = 0; at < bytes;) {
    Room room = ring.take(std::min(step, bytes - at));
    const Strides part = ordered.part_at(at, room.size());
    at += part.bytes();
    std::byte* const memory = ends[host].end.host;
    if (host == source) cpu_copy(room.data(), memory, part.with_dense(destination));

    // Should a later command of the step be refused, the room stays in use for as long as the earlier ones.
    const Spans staged = with_end(ends, host, {End::of_room(room.data()), room.size()});
    const Strides moved = part.with_dense(host);
    try {
      room.used_by(workspace ? submit_through(stream, staged, moved, span_of(stream, *workspace))
                             : submit_boxes(stream, staged, moved));
    } catch (...) {
      room.used_by(stream.timeline().submitted());
      throw;
    }
    if (host == source) continue;
    ring.when_written(std::move(room),
                      [memory, part](std::byte* data) { cpu_copy(memory, data, part.with_dense(source)); });
  }
  ring.finish();
  return true;
}

void for_each_relay(const Strides& strides, const std::function<void(const Strides&, const Strides&)>& step) {
  const Strides ordered = strides.ordered_by(destination);
  for (Size at = 0; at < ordered.bytes();) {
    const Strides part = ordered.part_at(at, largest_step);
    step(part.with_dense(destination), part.with_dense(source));
    at += part.bytes();
  }
}

}  // namespace mfy
