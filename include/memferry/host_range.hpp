// What counts as host memory in a call.
#pragma once

#include <cstddef>
#include <ranges>
#include <span>
#include <type_traits>

namespace memferry {

/// What a Buffer can hold.
template <class T>
concept Element = std::is_trivially_copyable_v<T>;

/// The element type of a range, with its const.
template <class R>
using ElementOf = std::remove_reference_t<std::ranges::range_reference_t<R>>;

/// Any sized contiguous range: a vector, an array, a span, a string.
template <class R>
concept HostRange = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> && Element<ElementOf<R>>;

/// One that outlives the call: no temporary container.
template <class R>
concept LastingHostRange = HostRange<R> && std::ranges::borrowed_range<R>;

template <class A, class B>
concept SameElement = std::is_same_v<std::remove_const_t<A>, std::remove_const_t<B>>;

namespace detail {

template <class R>
std::size_t bytes_in(R& range) {
  return static_cast<std::size_t>(std::ranges::size(range)) * sizeof(ElementOf<R&>);
}

}  // namespace detail
}  // namespace memferry
