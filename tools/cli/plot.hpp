// `memferry bench --plot`
#pragma once

#include <iosfwd>

#include "bench.hpp"

namespace cli {

/// Draws the `pageable` rows as SVG: rate against size, for memferry and the plain calls. They must have times.
void write_plot(std::ostream& out, const BenchResult& result);

}  // namespace cli
