#include "transfer/strided_copy.hpp"

#include "transfer/copy.hpp"
#include "transfer/import_sync.hpp"
#include "transfer/observed_scatter.hpp"
#include "transfer/plan/overlap.hpp"
#include "transfer/scattered_move.hpp"

namespace mfy {
namespace {

/// In the layouts' own unit, and with their axes as they are.
Strides paired(const Layout& from, const Layout& to) {
  Strides strides{from.dtype.width(), {from.offset, to.offset}, std::vector<Strides::Axis>(from.axes.size())};
  for (Size axis = 0; axis < from.axes.size(); ++axis) {
    strides.axes[axis] = {from.axes[axis].count, {from.axes[axis].stride, to.axes[axis].stride}};
  }
  return strides;
}

std::optional<Strides> bits_to_bytes(Strides bits, const Layout& to) {
  // The spare bits after a tensor's last element are its own, if its storage ends there.
  if (bits.axes.empty() && to.reach().end == to.size && to.offset == 0 && bits.run > 8 * (to.size - 1)) {
    bits.run = round_up(bits.run, 8);
  }
  Size all = bits.run | bits.offset[source] | bits.offset[destination];
  bits.run /= 8;
  for (const Role role : {source, destination}) {
    bits.offset[role] /= 8;
    for (Strides::Axis& axis : bits.axes) {
      all |= magnitude(axis.stride[role]);
      axis.stride[role] /= 8;
    }
  }
  if (all % 8 == 0) return bits;
  return {};
}

Transfer move_checked(Stream& stream, const Operand& from, const Operand& to, const Strides& strides, Route forced) {
  if (const auto home = home_side(from, to, strides)) return copy_with_home(stream, from, to, strides, *home, forced);
  const Spans ends = checked_spans(stream, from, to);
  if (const auto shift = shift_between(from, to); shift && sides_overlap(strides, *shift)) {
    fail(Code::overlap, "elements of the source and of the destination overlap; copy through another tensor");
  }
  return observed(stream, from, to, strides, std::nullopt,
                  [&] { return move_scattered(stream, ends, strides, timing_of(from, to), forced); });
}

}  // namespace

std::optional<Strides> whole_bytes_between(const Layout& from, const Layout& to) {
  Strides strides = paired(from, to).ordered_by(destination);
  if (to.dtype.is_sub_byte()) return bits_to_bytes(std::move(strides), to);
  return strides;
}

Strides strides_between(const Layout& from, const Layout& to) {
  if (std::optional<Strides> strides = whole_bytes_between(from, to)) return *std::move(strides);
  fail(Code::unsupported, "elements of ", to.dtype, " can only be copied in runs that start and end on whole bytes");
}

Transfer copy_strided(Stream& stream, const Operand& from, const Layout& from_layout, const Operand& to,
                      const Layout& to_layout, Route forced) {
  stream.timeline().check();
  check_alike(from_layout, to_layout);
  if (to_layout.elements() == 0) return counted(stream, nothing_moved);
  from_layout.check_within(from.size());
  to_layout.check_within(to.size());

  Strides strides = strides_between(from_layout, to_layout);
  if (const auto axis = strides.axes.empty() ? std::nullopt : self_overlap(paired(to_layout, to_layout))) {
    fail(Code::overlap, "the destination overlaps itself along axis ", *axis, ", whose stride is ",
         to_layout.axes[*axis].stride);
  }
  const std::array reach{strides.reach(source), strides.reach(destination)};
  for (const Role role : {source, destination}) strides.offset[role] -= reach[role].begin;
  return counted(stream, move_checked(stream, from.part(reach[source]), to.part(reach[destination]), strides, forced));
}

}  // namespace mfy
