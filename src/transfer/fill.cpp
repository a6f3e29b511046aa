#include "transfer/fill.hpp"

#include <bit>

#include "base/cpu/cpu_copy.hpp"
#include "buffer/allocate.hpp"
#include "device/observed.hpp"
#include "transfer/commands.hpp"
#include "transfer/scheduler/job.hpp"
#include "transfer/scheduler/staged_copy.hpp"
#include "transfer/strided_copy.hpp"

namespace mfy {
namespace {

using Pattern = std::span<const std::byte>;

// An element that no driver's fill takes is uploaded this many bytes over, then doubled on the device.
constexpr Size seed_bytes = 64 * kib;

/// The shortest leading part that gives the element when repeated a power of two times. Zero of any type is one byte.
Pattern shortest_period(Pattern element) {
  while (element.size() % 2 == 0 &&
         std::ranges::equal(element.first(element.size() / 2), element.last(element.size() / 2))) {
    element = element.first(element.size() / 2);
  }
  return element;
}

void fill_by_doubling(Stream& stream, const Endpoint& to, Size bytes, Pattern pattern) {
  std::vector<std::byte> seed(std::min(bytes, divide_up(seed_bytes, pattern.size()) * pattern.size()));
  cpu_fill(seed.data(), seed.size(), pattern);
  run_job(staged_spans(stream, {Endpoint::of_staging(seed.data(), seed.size()), to}, contiguous(seed.size()), source));
  if (seed.size() == bytes) return;
  const Access access = to.write();
  stream.submit({&access, 1}, [&](Queue& queue, Tick) {
    for (Size done = seed.size(); done < bytes; done *= 2) {
      queue.copy(to.place, to.place + done, std::min(done, bytes - done));
    }
  });
}

void fill_end(Stream& stream, const Endpoint& to, Size bytes, Pattern pattern) {
  const Description& device = stream.device().description();
  const Access access = to.write();
  if (to.host && (device.runs_host_work || !to.place.storage)) {
    return run_on_cpu(
        stream, {&access, 1}, bytes, Timing::queued, [&] { cpu_fill(to.host, bytes, pattern); },
        [&] {
          return
              [=, host = to.host, kept = std::vector(pattern.begin(), pattern.end())] { cpu_fill(host, bytes, kept); };
        });
  }
  const Size period = pattern.size();
  if (!std::has_single_bit(period) || period > device.max_fill_pattern ||
      (to.place.storage->address + to.place.offset) % period != 0) {
    return fill_by_doubling(stream, to, bytes, pattern);
  }
  stream.submit({&access, 1}, [&](Queue& queue, Tick) { queue.fill(to.place, bytes, pattern); });
}

}  // namespace

void fill(Stream& stream, Slice to, Pattern element) {
  stream.timeline().check();
  if (element.empty()) fail(Code::invalid_argument, "the element size is 0");
  if (to.size % element.size() != 0) {
    fail(Code::size_mismatch, "a buffer of ", Bytes{to.size}, " is no whole number of elements of ",
         Bytes{element.size()});
  }
  if (to.size == 0) return;
  check_writable(to);
  note_write(to);
  const Endpoint end = Endpoint::of(stream.device(), to);
  // In C the element may be one of the buffer's own, which the fill is about to overwrite.
  std::vector<std::byte> apart;
  if (end.host && Range::of(end.host, to.size).touches(Range::of(element.data(), element.size()))) {
    apart.assign(element.begin(), element.end());
    element = apart;
  }
  const MemoryAccess touch{to, true};
  observed(stream, {"fill", Operation::Kind::other, Timing::queued, {&touch, 1}}, [&] {
    on_owning_device(stream, end, [&](Stream& near) { fill_end(near, end, to.size, shortest_period(element)); });
  });
}

void fill(Stream& stream, const Array& to, Pattern element) {
  stream.timeline().check();
  const Layout& layout = to.layout();
  if (layout.dtype.size_bits() != 8 * element.size())
    fail(Code::size_mismatch, "the value has ", Bytes{element.size()}, ", and the elements are of ", layout.dtype);
  if (layout.elements() == 0) return;
  if (to.end.is_range) fail(Code::unsupported, "a fill takes a tensor or a buffer, and not plain host memory");
  Strides shape = paired(layout, layout).ordered_by(destination);
  if (shape.axes.empty()) return fill(stream, to.end.slice.part(shape.offset[destination], shape.run), element);
  // One run is filled, and copied to each.
  const Slice& slice = to.end.slice;
  const bool is_host = slice.is_host_memory();
  const BufferRef run(allocate(is_host ? stream.device() : *slice.allocation->device,
                               is_host ? Memory::pinned : Memory::device, {.bytes = shape.run}),
                      0, shape.run);
  shape.offset[source] = 0;
  for (Strides::Axis& axis : shape.axes) axis.stride[source] = 0;
  const CheckedCopy<Strides> copies =
      check_strided_copy(stream, {Endpoint::of(stream.device(), run.slice), to.end}, layout, std::move(shape));
  fill(stream, run.slice, element);
  carry_out(stream, copies, {});
}

}  // namespace mfy
