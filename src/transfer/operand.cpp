#include "transfer/operand.hpp"

#include "transfer/copy.hpp"

namespace mfy {
namespace {

/// Zero for an OpenCL buffer that the CPU does not reach. Host and device addresses never coincide.
Size address_in_any_space(const Operand& operand) {
  const Slice slice = operand.slice;
  if (!slice.allocation) return operand.range.begin;
  if (std::byte* const host = slice.home() ? slice.home() : slice.host()) return address_of(host);
  const Place place = slice.place();
  return !place.storage || place.storage->address == 0 ? 0 : place.storage->address + place.offset;
}

const void* handle_of(const Operand& operand) {
  return operand.slice.allocation && !operand.slice.is_host_memory() ? operand.slice.place().storage->handle : nullptr;
}

Span checked_span(Device& device, const Operand& operand, bool writes) {
  if (!operand.slice.allocation) {
    check_host_range(device, operand.range, writes);
    return {End::of_range(operand.range.data()), operand.size()};
  }
  check_access(operand.slice, writes);
  return {End::of(device, operand.slice), operand.size()};
}

}  // namespace

Operand Operand::part(Range bytes) const {
  return slice.allocation ? of(slice.part(bytes.begin, bytes.size()))
                          : of(Range{range.begin + bytes.begin, range.begin + bytes.end});
}

std::optional<std::int64_t> shift_between(const Operand& from, const Operand& to) {
  const bool by_handle = handle_of(from) && handle_of(from) == handle_of(to);
  const Size a = by_handle ? from.slice.place().offset : address_in_any_space(from);
  const Size b = by_handle ? to.slice.place().offset : address_in_any_space(to);
  if ((!by_handle && (a == 0 || b == 0)) || !overlaps(a, from.size(), b, to.size())) return {};
  return static_cast<std::int64_t>(b - a);
}

Spans checked_spans(Stream& stream, const Operand& from, const Operand& to) {
  return {checked_span(stream.device(), from, false), checked_span(stream.device(), to, true)};
}

Timing timing_of(const Operand& from, const Operand& to) {
  return !to.slice.allocation ? Timing::finished : !from.slice.allocation ? Timing::source_read : Timing::queued;
}

}  // namespace mfy
