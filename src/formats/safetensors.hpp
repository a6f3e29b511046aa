// The safetensors format: a length of 8 bytes, a JSON header of that length, and data with no gaps.
#pragma once

#include "formats/header.hpp"

namespace mfy::safetensors {

/// `start` is the file's first 8 bytes or more, or all that it has.
HeaderPlace locate(std::string_view start, Size file_size);

/// What counts against the limits.
struct Census {
  Size tensors = 0;
  Size metadata_keys = 0;

  /// Adds a header's, without parsing it. Fails as soon as the sum is past a limit.
  void add(std::string_view json, const char* whose);
};

/// Checks all but that the names differ, which NameIndex does.
Header parse(std::string_view json, HeaderPlace place, Size file_size);

/// All that comes before the data, which follows in the order of the entries. Their offsets are not used.
std::string write(const Header& header);

/// The "weight_map" of a sharded model's index.
struct Index {
  /// Relative paths with no "..", in order. Each is as it was written, so two may be one file.
  std::vector<std::string> shards;
  /// A tensor's name, and the number of its shard there.
  std::vector<std::pair<std::string, Size>> placements;
};

/// By name. Fails if one appears twice.
void sort_distinct(std::vector<std::pair<std::string, Size>>& placements);

Index parse_index(std::string_view json);
/// `total_bytes` is the size of all the tensors.
std::string write_index(const Index& index, Size total_bytes);

}  // namespace mfy::safetensors
