#include "transfer/import_sync.hpp"

#include "transfer/observed_scatter.hpp"
#include "transfer/scattered_move.hpp"

namespace mfy {
namespace {

/// Whether each byte stays where it is, if the destination starts `shift` bytes after the source.
bool stays(const std::array<Size, 2>& offset, std::int64_t shift) {
  return offset[source] == offset[destination] + static_cast<Size>(shift);
}

bool stays(const Strides& strides, std::int64_t shift) {
  const auto is_alike = [](const Strides::Axis& axis) { return axis.stride[source] == axis.stride[destination]; };
  return stays(strides.offset, shift) && std::ranges::all_of(strides.axes, is_alike);
}

bool stays(const Pieces& pieces, std::int64_t shift) {
  return std::ranges::all_of(pieces,
                             [=](const Piece& piece) { return piece.bytes == 0 || stays(piece.offset, shift); });
}

void count_from_import(Strides& strides, Role home) { strides.offset[home] = strides.offset[other_than(home)]; }

void count_from_import(Pieces& pieces, Role home) {
  for (Piece& piece : pieces) piece.offset[home] = piece.offset[other_than(home)];
}

bool could_be_home_of(const Operand& host, const Operand& import) {
  const Allocation* const whole = import.slice.allocation;
  return whole && whole->home && whole != host.slice.allocation &&
         (!host.slice.allocation || host.slice.is_host_memory());
}

}  // namespace

template <class Shape>
Transfer synchronise(Stream& stream, Slice import, const Shape& shape, Towards towards, Timing timing, Route forced) {
  Transfer moved = shared_with_home;
  on_owning_device(stream, End::of(stream.device(), import), [&](Stream& near) {
    const Span device{End::of(near.device(), import), import.size};
    const Span home{End::home_of(near.device(), import), import.size};
    const Spans ends = towards == Towards::device ? Spans{home, device} : Spans{device, home};
    if (!import.allocation->is_shared_import()) {
      moved = move_scattered(near, ends, shape, timing, forced);
      return;
    }
    near.timeline().waiting_on_failure([&] {
      if (device.end.place.storage) hand_to_driver(near, ends, shape);  // it may keep a copy of what it wraps
      if (timing != Timing::queued) near.wait_for_host_access(accesses_of(ends));
    });
  });
  return moved;
}

template <class Shape>
std::optional<Role> home_side(const Operand& from, const Operand& to, const Shape& shape) {
  const bool publishes = could_be_home_of(from, to);
  const auto shift = publishes || could_be_home_of(to, from) ? shift_between(from, to) : std::nullopt;
  if (!shift || !stays(shape, *shift)) return {};
  return publishes ? source : destination;
}

template <class Shape>
Transfer copy_with_home(Stream& stream, const Operand& from, const Operand& to, Shape shape, Role home, Route forced) {
  checked_spans(stream, from, to);
  const Operand& import = home == source ? to : from;
  import.slice.allocation->check_access(true);
  count_from_import(shape, home);
  const Towards towards = home == source ? Towards::device : Towards::home;
  return observed(stream, import, import, shape, home,
                  [&] { return synchronise(stream, import.slice, shape, towards, Timing::finished, forced); });
}

template Transfer synchronise(Stream&, Slice, const Strides&, Towards, Timing, Route);
template std::optional<Role> home_side(const Operand&, const Operand&, const Strides&);
template std::optional<Role> home_side(const Operand&, const Operand&, const Pieces&);
template Transfer copy_with_home(Stream&, const Operand&, const Operand&, Strides, Role, Route);
template Transfer copy_with_home(Stream&, const Operand&, const Operand&, Pieces, Role, Route);

}  // namespace mfy
