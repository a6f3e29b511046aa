// Compiles HIP source with ROCm's own compiler, which is opened at run time.
#pragma once

#include "backend/program.hpp"

namespace mfy::hip {

/// A code object for `architecture`. The compiler is the one beside the runtime's library, or else the system's of the
/// same major version. Fails with invalid_argument and the compiler's log, or with not_found.
std::string compile(const KernelSource& source, const char* architecture, const std::string& runtime_path, int major);

}  // namespace mfy::hip
