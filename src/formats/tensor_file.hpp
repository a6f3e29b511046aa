// An open file of tensors, or all the shards of a model, with their checked headers.
#pragma once

#include <memory>

#include "base/os/input_file.hpp"
#include "base/ref.hpp"
#include "formats/detect.hpp"
#include "formats/gguf.hpp"
#include "formats/safetensors.hpp"

namespace mfy {

/// A .npy file that lies within another, as in an archive.
struct Member {
  std::string name;
  Size offset;
  Size size;
};

/// It never changes. Data and header belong together: a file that is replaced is still read as it was, where it is kept
/// open, and any other change is an error.
class TensorFile : public Counted<TensorFile> {
 public:
  /// Takes a file, an index or a model's folder. Each failure names the file.
  static Ref<TensorFile> open(const std::string& path, std::string_view variant);
  /// `name` stands for the path in all that is said of it.
  static Ref<TensorFile> open(const std::string& path, const std::string& name, std::span<const Member> members);

  /// As it was given.
  const std::string& path() const { return path_; }
  Format format() const { return format_; }
  std::span<const Entry> entries() const { return entries_; }
  std::span<const std::pair<std::string, std::string>> metadata() const { return metadata_; }
  Size shard_count() const { return shards_.size(); }
  const InputFile& shard(Size number) const { return *shards_[number]; }
  const InputFile& shard_of(const Entry& entry) const { return *shards_[entry.shard]; }
  Size bytes() const { return bytes_; }
  /// Of the metadata at that position.
  gguf::Value value(Size index) const;
  /// Changes with the size or the time of modification of any shard.
  Size stamp() const;

  /// These fail with out_of_range and not_found.
  const Entry& entry(Size index) const;
  Size find(std::string_view name) const;

 private:
  explicit TensorFile(std::string path) : path_(std::move(path)) {}

  /// Returns false if a save has replaced the model meanwhile, so that its shards may not belong together.
  bool read_model(std::string_view variant, bool may_give_up);
  void read_file(std::unique_ptr<InputFile> file, std::string_view start, Content content);
  void read_gguf(std::unique_ptr<InputFile> file);
  void read_shards(const InputFile& file, const safetensors::Index& index);
  /// Returns the number in `shards_` of each that the index names.
  std::vector<Size> open_shards(const InputFile& file, const safetensors::Index& index);
  void add_entries(std::vector<Entry> entries, Size shard);

  std::string path_;
  Format format_ = Format::raw;
  std::vector<std::unique_ptr<InputFile>> shards_;
  std::vector<Entry> entries_;
  NameIndex names_;
  std::vector<std::pair<std::string, std::string>> metadata_;  // by key
  std::vector<gguf::Value> values_;                            // in the same order; none if all are text
  std::pmr::monotonic_buffer_resource value_memory_;
  Size bytes_ = 0;
};

/// Whether the index has that file as one of several shards.
bool names_as_shard(const std::string& index, const std::string& file);

/// `detect`, with the name in its message.
Content detect_named(std::string_view name, std::string_view start);

}  // namespace mfy
