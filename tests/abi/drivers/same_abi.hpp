// Whether a function that memferry declares is called in the same way as the one in a vendor's header.
#pragma once

#include <cstddef>
#include <type_traits>

#include "backend/gpu/vendor.hpp"

template <class T>
concept Complete = requires { sizeof(T); };

template <class Ours, class Theirs>
constexpr bool same_passing();

template <class R, class... Ours, class S, class... Theirs>
constexpr bool same_call(R (*)(Ours...), S (*)(Theirs...)) {
  return same_passing<R, S>() && (same_passing<Ours, Theirs>() && ...);
}

/// Integers, enumerations and pointers of one size are passed alike. What two pointers point to must agree too.
template <class Ours, class Theirs>
constexpr bool same_passing() {
  using A = std::remove_pointer_t<Ours>;
  using B = std::remove_pointer_t<Theirs>;
  if constexpr (!Complete<Ours> || !Complete<Theirs>) {
    return Complete<Ours> == Complete<Theirs>;
  } else if constexpr (std::is_function_v<A>) {
    return same_call(Ours{}, Theirs{});
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return same_passing<A, B>();
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs> &&
           std::is_class_v<Ours> == std::is_class_v<Theirs>;
  }
}

static_assert(!same_passing<int*, std::size_t*>() && !same_passing<int, float>() && !same_passing<void*, void**>());

template <class Ours, class Theirs>
constexpr bool same(Ours ours, Theirs theirs) {
  return static_cast<unsigned long long>(ours) == static_cast<unsigned long long>(theirs);
}

// Both vendors name the members of their 2D and 3D copies alike.
#define SAME_PLACE(ours, theirs) static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs))
template <class Ours, class Theirs>
constexpr bool same_copy() {
  SAME_PLACE(from.x, srcXInBytes);
  SAME_PLACE(from.type, srcMemoryType);
  SAME_PLACE(from.host, srcHost);
  SAME_PLACE(from.address, srcDevice);
  SAME_PLACE(from.pitch, srcPitch);
  SAME_PLACE(to.x, dstXInBytes);
  SAME_PLACE(to.type, dstMemoryType);
  SAME_PLACE(to.host, dstHost);
  SAME_PLACE(to.address, dstDevice);
  SAME_PLACE(to.pitch, dstPitch);
  SAME_PLACE(width, WidthInBytes);
  SAME_PLACE(height, Height);
  if constexpr (requires { Ours::depth; }) {
    SAME_PLACE(from.rows, srcHeight);
    SAME_PLACE(to.rows, dstHeight);
    SAME_PLACE(depth, Depth);
  }
  return sizeof(Ours) == sizeof(Theirs);
}
