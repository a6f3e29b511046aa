// `memferry list`
#pragma once

#include <memferry/tensor_file.hpp>
#include <optional>

#include "options.hpp"

namespace cli {

/// What a file's headers say.
struct Contents {
  Contents() = default;
  Contents(const mf::TensorFile& opened, std::string path)
      : file(std::move(path)),
        format(opened.format()),
        bytes(opened.size_bytes()),
        shards(opened.shard_count()),
        tensors(opened.entries()),
        metadata(opened.metadata()),
        values(opened.values()) {}

  std::optional<std::string> file;
  mf::Format format = mf::Format::raw;
  std::size_t bytes = 0;
  std::optional<std::size_t> shards;  ///< Of tensors.
  std::vector<mf::Entry> tensors;
  mf::Metadata metadata;
  std::map<std::string, mf::MetadataValue, std::less<>> values;
};

inline Contents list(const ListOptions& options) {
  return {mf::TensorFile(options.path, options.variant), options.path};
}

}  // namespace cli
