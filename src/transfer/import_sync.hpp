// Strided and batched moves between an import and the same places in its home. They leave the gaps alone.
#pragma once

#include "transfer/copy.hpp"
#include "transfer/operand.hpp"

namespace mfy {

/// A publish or fetch of the bytes that `shape` names, which is alike on both sides and not empty. It checks nothing.
template <class Shape>
Transfer synchronise(Stream& stream, Slice import, const Shape& shape, Towards towards, Timing timing, Route forced);

/// The side of a copy that is, byte for byte, the other side's own place in its home; if one is.
template <class Shape>
std::optional<Role> home_side(const Operand& from, const Operand& to, const Shape& shape);

/// Such a copy is a publish or a fetch that waits.
template <class Shape>
Transfer copy_with_home(Stream& stream, const Operand& from, const Operand& to, Shape shape, Role home, Route forced);

}  // namespace mfy
