// What a message or a reduction carries: the bytes of a buffer, or the elements of a tensor in row-major order.
#pragma once

#include "transfer/strided_copy.hpp"

namespace mfy {

/// It holds no reference.
struct Payload {
  Slice slice{};                     // all that it reaches
  std::optional<Strides> packing{};  // from there to a row-major copy, unless it is one already

  /// The layout counts from the start of `storage`. Fails if elements are not whole bytes, or if it is to be written
  /// and overlaps itself.
  static Payload of(const Slice& storage, const Layout& layout, SpareBits spare, bool writes) {
    if (layout.elements() == 0) return {};
    if (writes) check_no_self_overlap(layout);
    Strides packing = strides_between(layout, Layout::dense(layout.dtype, layout.shape()), spare);
    const Range reach = packing.reach(source);
    packing.offset[source] -= reach.begin;
    return {storage.part(reach.begin, reach.size()), packing.axes.empty() ? std::nullopt : std::optional(packing)};
  }

  Size bytes() const { return packing ? packing->bytes() : slice.size; }
};

}  // namespace mfy
