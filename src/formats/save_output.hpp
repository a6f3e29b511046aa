// The files that a save writes, and how they take the place of the old ones.
#pragma once

#include "base/os/save_order.hpp"
#include "formats/safetensors.hpp"
#include "transfer/file/write_spans.hpp"

namespace mfy {

struct SavedFile {
  std::string header;
  Size data_bytes = 0;
};

/// Until `commit`, what was there is untouched, and whatever this has written goes with it.
class SaveOutput {
 public:
  SaveOutput() = default;
  SaveOutput(const SaveOutput&) = delete;
  SaveOutput& operator=(const SaveOutput&) = delete;
  virtual ~SaveOutput() = default;

  /// For the data after that file's header.
  virtual Sink sink(Size file) = 0;
  /// All of it has been written.
  virtual void finish(Size file) = 0;
  virtual void commit() = 0;
  virtual SaveOrder& order() = 0;
};

std::shared_ptr<SaveOutput> single_output(const std::string& path, const SavedFile& file, WriteMode mode);

/// `path` is a folder, or the .safetensors file in one that the model would be if it had no shards. `placements` are an
/// index's.
std::shared_ptr<SaveOutput> sharded_output(const std::string& path, std::vector<SavedFile> shards,
                                           std::vector<std::pair<std::string, Size>> placements, WriteMode mode);

}  // namespace mfy
