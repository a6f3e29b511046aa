// Copy loops whose stores bypass the cache, one for each instruction set.
#pragma once

#include <span>

#include "base/checked.hpp"

namespace mfy {

struct CopyLoop {
  const char* name;
  /// Any size and alignment. The stores are visible to other threads and to devices on return.
  void (*copy)(std::byte* to, const std::byte* from, Size bytes);
};

/// The loops that this CPU can run, fastest first. The last one is portable.
std::span<const CopyLoop> streaming_loops();

}  // namespace mfy
