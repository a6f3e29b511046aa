// Finding the files of a model in its folder.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/checked.hpp"

namespace mfy {

/// What a path stands for. At least one of the two is set.
struct ModelFiles {
  std::string single;  // the path itself, unless it is a folder
  std::string index;   // in a folder; if both are set, the index is that file's namesake
};

/// A `variant` is such as "fp16". With none, a folder gives its plain model, or else the only one that it has.
ModelFiles files_for(const std::string& path, std::string_view variant = {});

/// A name such as "model-00002-of-00003.safetensors", in its parts.
struct ShardName {
  std::string_view stem;
  Size number = 0;
  Size count = 0;
  std::string_view ending;

  static std::optional<ShardName> of(std::string_view name);
  std::string text() const;
};

/// Hidden files are left out: macOS leaves a "._" twin beside each file that it copies.
std::vector<std::string> names_in(const std::string& folder);
/// A link that points to nothing counts, so that the error is about that file.
bool is_listed(const std::string& path);

inline constexpr std::string_view safetensors_ending = ".safetensors";
inline constexpr std::string_view index_ending = ".index.json";
inline constexpr std::string_view usual_model_name = "model.safetensors";

/// The folder that an index's shards are named from, empty or with a slash at its end. That is the index's own, even if
/// it is a symbolic link, as in Hugging Face's cache. The link is followed only if `shard` is not beside it.
std::string folder_of_index(const std::string& index, std::string_view shard);

/// The path of a shard, whose name has no "..". It may be a link to anywhere. Fails with bad_format if a folder on the
/// way to it is a link that leads out of `folder`.
std::string path_of_shard(const std::string& folder, std::string_view shard);

}  // namespace mfy
