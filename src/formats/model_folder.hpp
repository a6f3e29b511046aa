// Finding the files of a model in its folder.
#pragma once

#include <string>
#include <string_view>

namespace mfy {

/// `path` itself, unless it is a folder: then the index or the one safetensors file there.
std::string file_for(const std::string& path);

/// The folder that an index's shards are named from, empty or with a slash at its end. That is the index's own, even if
/// it is a symbolic link, as in Hugging Face's cache. The link is followed only if `shard` is not beside it.
std::string folder_of_index(const std::string& index, std::string_view shard);

}  // namespace mfy
