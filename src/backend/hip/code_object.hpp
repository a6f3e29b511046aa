// Reads AMD's compiled kernels: ELF code objects, and the bundles of them that hipcc --genco writes.
#pragma once

#include <string_view>

#include "backend/program.hpp"

namespace mfy::hip {

/// Otherwise it is source. Fails with invalid_argument if it is cut short, since the runtime would read past its end.
bool is_code_object(const KernelSource& source);

/// From the code object's metadata, as the runtime cannot be asked. Nothing for a compressed bundle.
std::optional<std::vector<Parameter>> code_object_parameters(std::string_view image, std::string_view entry);

}  // namespace mfy::hip
