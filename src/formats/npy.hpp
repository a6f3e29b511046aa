// NumPy's .npy format: a magic string, a version, a length, a Python dictionary of that length, and the data.
#pragma once

#include "formats/header.hpp"

namespace mfy::npy {

inline constexpr std::string_view magic = "\x93NUMPY";
inline constexpr Size start_bytes = 12;

/// `start` is the file's first `start_bytes` or more, or all that it has.
HeaderPlace locate(std::string_view start, Size file_size);

Entry parse(std::string_view dictionary, HeaderPlace place, Size file_size);

/// All that comes before the data.
std::string write(const Entry& entry);

}  // namespace mfy::npy
