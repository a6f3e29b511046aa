// From tensors in any layout to a file, or to the shards of a model.
#pragma once

#include "formats/save_output.hpp"
#include "tensor/tensor.hpp"
#include "transfer/file/file_write.hpp"

namespace mfy {

struct NamedTensor {
  std::string_view name;
  const Tensor* tensor;
};

/// A file's bytes: its header, and then its parts.
struct PlannedFile {
  SavedFile saved;
  std::vector<FilePart> parts;
};

/// A save whose tensors have been checked, before any file was created.
class Save {
 public:
  static Save of_npy(Stream& stream, const std::string& path, const Tensor& tensor, const FileOptions& options);
  static Save of_safetensors(Stream& stream, const std::string& path, std::span<const NamedTensor> tensors,
                             const Metadata& metadata, const FileOptions& options);

  Transfer run();
  /// In two jobs: the first reads the tensors into a snapshot, and the second writes that.
  Ref<Request> start();

 private:
  Save(Stream& stream, std::string path, const FileOptions& options);

  /// Checks the tensor, makes it the next of the last file, and returns its entry.
  Entry add(std::string_view name, const Tensor& tensor, Order order);
  void add_safetensors_file(std::vector<NamedTensor> tensors, const Metadata& metadata);
  void add_shards(std::span<const NamedTensor> tensors, const Metadata& metadata, Size max_bytes);
  std::shared_ptr<SaveOutput> open_output();
  std::string what() const { return text("saving ", in_quotes(path_)); }

  Stream& stream_;
  std::string path_;
  FileOptions options_;
  std::vector<BufferRef> memory_;  // of all the parts
  std::vector<PlannedFile> files_;
  std::vector<std::pair<std::string, Size>> placements_;  // if it has shards
  Size total_ = 0;
};

}  // namespace mfy
