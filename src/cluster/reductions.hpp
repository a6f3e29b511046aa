// What can be reduced, and the arithmetic for the few numbers that the library reduces by itself.
#pragma once

#include "cluster/engine.hpp"

namespace mfy {

void check_reducible(DType type, Reduction reduction);
/// In bytes.
Size alignment_for_reducing(DType type);

/// `low[i] = low[i] OP high[i]` for `bytes` of each, which need no alignment. Integers wrap.
void reduce(std::byte* low, const std::byte* high, Size bytes, DType type, Reduction reduction);

}  // namespace mfy
