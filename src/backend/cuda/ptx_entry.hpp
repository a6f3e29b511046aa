// Reads a kernel's parameter list from PTX text, for drivers that cannot be asked.
#pragma once

#include <string_view>

#include "backend/program.hpp"

namespace mfy::cuda {

/// Nothing if `ptx` has no such entry, or is not text.
std::optional<std::vector<Parameter>> ptx_parameters(std::string_view ptx, std::string_view entry);

}  // namespace mfy::cuda
