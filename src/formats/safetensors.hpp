// The safetensors format: a length of 8 bytes, a JSON header of that length, and data with no gaps.
#pragma once

#include "formats/header.hpp"

namespace mfy::safetensors {

/// `start` is the file's first 8 bytes or more, or all that it has.
HeaderPlace locate(std::string_view start, Size file_size);

/// Checks all but that the names differ, which NameIndex does.
Header parse(std::string_view json, HeaderPlace place, Size file_size);

/// All that comes before the data, which follows in the order of the entries. Their offsets are not used.
std::string write(const Header& header);

/// Which shard holds a tensor.
struct Placement {
  std::string name;
  std::string shard;  // a relative path that does not leave the index's folder
};

/// The "weight_map" of a sharded model's index.
std::vector<Placement> parse_index(std::string_view json);

}  // namespace mfy::safetensors
