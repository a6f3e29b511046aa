// The shape of a batched copy, in bytes.
#pragma once

#include "base/strides.hpp"

namespace mfy {

struct Piece {
  std::array<Size, 2> offset{};  // by Role
  Size bytes = 0;
  friend bool operator==(const Piece&, const Piece&) = default;
};

/// None is empty.
using Pieces = std::vector<Piece>;

}  // namespace mfy
