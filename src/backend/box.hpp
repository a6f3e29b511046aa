// The operands of a driver's 2D, 3D and batched copies.
#pragma once

#include "backend/storage.hpp"
#include "base/pieces.hpp"

namespace mfy {

/// A place on a device or, if that has no storage, host memory.
struct CopyEnd {
  Place place;
  std::byte* host = nullptr;

  CopyEnd operator+(Size bytes) const { return {place + bytes, host ? host + bytes : nullptr}; }
};

/// Slices of rows of bytes. On each side, by Role, a row's pitch is at least its width, and a slice's pitch is a whole
/// number of rows, at least the height.
struct Box {
  Size width = 1;
  Size height = 1;
  Size depth = 1;
  std::array<Size, 2> row_pitch{};
  std::array<Size, 2> slice_pitch{};

  Strides strides() const {
    const auto axis = [](Size count, std::array<Size, 2> pitch) {
      return Strides::Axis{count, {static_cast<std::int64_t>(pitch[0]), static_cast<std::int64_t>(pitch[1])}};
    };
    return {width, {}, {axis(depth, slice_pitch), axis(height, row_pitch)}};
  }
};

}  // namespace mfy
