#pragma once

#include <string_view>

namespace cuda_double {

/// The base name of an implemented function, with static lifetime; empty if the double has no such function.
std::string_view known_function(std::string_view name);

}  // namespace cuda_double
