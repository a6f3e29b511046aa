// The light descriptor of an array at the edge of the C API.
#pragma once

#include "api/copy_boundary.hpp"
#include "api/tensor_boundary.hpp"
#include "transfer/array.hpp"

namespace mfy {

inline Array array_of(Stream& stream, const mfy_array& given, Role role) {
  if (given.tensor) return {stream.device(), from_c(given.tensor), role == destination};
  check_rank(given.rank);
  if (given.rank != 0 && !given.shape) refuse_null("the shape");
  const std::span shape(given.shape, given.rank);
  Layout layout = given.strides ? Layout::strided(from_c(given.dtype), shape, {given.strides, given.rank})
                                : Layout::dense(from_c(given.dtype), shape);
  if (given.buffer.allocation) return {endpoint_of(stream, given.buffer), std::move(layout)};
  if (given.buffer.size != 0) refuse_null("the buffer's allocation");
  const bool counts_bits = layout.dtype.is_sub_byte();
  if (counts_bits && layout.offset % 8 != 0) fail(Code::unsupported, "the lowest element starts inside a byte");
  const Size lowest = given.data ? address_of(given.data) - (counts_bits ? layout.offset / 8 : layout.offset) : 0;
  return {endpoint_of(stream, HostMemory{pointer_at(lowest), layout.size}), std::move(layout)};
}

}  // namespace mfy
