// What a batched copy moves.
#pragma once

#include <memferry/c/batch.h>

#include <memferry/buffer.hpp>
#include <optional>
#include <span>
#include <utility>

namespace memferry {

/// `source` and `destination` offsets and a `count`, all in elements.
using Piece = mfy_piece;

/// Equal blocks by index, as in a paged cache: in each layer, block source[i] goes to block destination[i]. Block b of
/// layer l starts at element l * layer_stride + b * size.
struct Blocks {
  using Indices = std::optional<std::span<const std::int64_t>>;

  std::size_t size = 1;
  Indices source{};  ///< One of the two lists may be left out, and is then 0, 1, 2, ...
  Indices destination{};
  std::size_t layers = 1;
  std::size_t source_layer_stride = 0;  ///< With several layers, an index must stay within its own.
  std::size_t destination_layer_stride = 0;
};

namespace detail {

template <class Side>
concept IsBuffer = std::is_same_v<std::remove_cvref_t<Side>, Buffer<typename std::remove_cvref_t<Side>::element_type>>;

template <IsBuffer Side>
std::type_identity<typename std::remove_cvref_t<Side>::element_type> element_of_side();
template <HostRange Side>
std::type_identity<ElementOf<Side>> element_of_side();
template <class Side>
using SideElement = typename decltype(element_of_side<Side>())::type;

/// The pairs that Stream::copy takes.
template <class Source, class Destination>
concept Copyable =
    (IsBuffer<Destination> || (IsBuffer<Source> && LastingHostRange<Destination>)) &&
    SameElement<SideElement<Source>, SideElement<Destination>> && !std::is_const_v<SideElement<Destination>>;

/// Of a Buffer or a host range.
template <class Side, std::integral Count>
auto first_of(Side& side, Count count, const char* name) {
  const auto size = static_cast<std::size_t>(std::ranges::size(side));
  if (std::cmp_less(count, 0) || std::cmp_greater(count, size)) {
    throw Error(ErrorCode::out_of_range, "the count is " + std::to_string(count) + ", and the " + name + " has " +
                                             std::to_string(size) + " elements");
  }
  if constexpr (IsBuffer<Side>) {
    return side.first(static_cast<std::size_t>(count));
  } else {
    return std::span(std::ranges::data(side), static_cast<std::size_t>(count));
  }
}

inline mfy_blocks to_c(const Blocks& blocks, std::size_t element_size) {
  if (!blocks.source && !blocks.destination) throw Error(ErrorCode::invalid_argument, "the blocks have no index list");
  if (blocks.source && blocks.destination && blocks.source->size() != blocks.destination->size()) {
    throw Error(ErrorCode::size_mismatch, "there are " + std::to_string(blocks.source->size()) +
                                              " source indices and " + std::to_string(blocks.destination->size()) +
                                              " destination indices");
  }
  // A size that does not fit stays too large for any buffer.
  const auto bytes = [=](std::size_t count) {
    return count > SIZE_MAX / element_size ? SIZE_MAX : count * element_size;
  };
  const std::size_t count = blocks.source ? blocks.source->size() : blocks.destination->size();
  return {sizeof(mfy_blocks),
          bytes(blocks.size),
          blocks.layers == 0 ? 0 : count,
          blocks.source ? blocks.source->data() : nullptr,
          blocks.destination ? blocks.destination->data() : nullptr,
          blocks.layers,
          bytes(blocks.source_layer_stride),
          bytes(blocks.destination_layer_stride)};
}

}  // namespace detail
}  // namespace memferry
