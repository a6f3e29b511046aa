// The number of an operation on its timeline.
#pragma once

#include "base/checked.hpp"

namespace mfy {

/// Ticks count from 1, so `none` has always been reached, and `never` never is.
enum class Tick : Size { none = 0, never = unlimited };

constexpr Tick after(Tick tick) { return static_cast<Tick>(static_cast<Size>(tick) + 1); }

}  // namespace mfy
