#include "formats/tensor_file.hpp"

#include <algorithm>

#include "formats/model_folder.hpp"
#include "formats/npy.hpp"
#include "formats/safetensors.hpp"

namespace mfy {
namespace {

/// Runs a parser, and puts the file's name before its complaint.
template <class Parse>
auto about(std::string_view path, Parse&& parse) {
  try {
    return parse();
  } catch (const Failure& failure) {
    if (failure.code() != Code::bad_format) throw;
    refuse_format("cannot load ", in_quotes(path), ": ", failure.what());
  }
}

std::string start_of(const InputFile& file) { return file.read_text(0, std::min(file.size(), detect_bytes)); }

/// `content` is npy or safetensors.
Header read_header(const InputFile& file, Content content, std::string_view start) {
  return about(file.path(), [&] {
    const bool is_npy = content == Content::npy;
    const HeaderPlace place = (is_npy ? npy::locate : safetensors::locate)(start, file.size());
    const std::string source = file.read_text(place.offset, place.size);
    return is_npy ? Header{{npy::parse(source, place, file.size())}, {}}
                  : safetensors::parse(source, place, file.size());
  });
}

std::unique_ptr<InputFile> open_shard(const InputFile& index, std::string path) {
  try {
    return std::make_unique<InputFile>(std::move(path));
  } catch (const Failure& failure) {
    fail(failure.code(), "cannot load ", in_quotes(index.path()), ": a shard is ",
         failure.code() == Code::not_found ? "missing: " : "unreadable: ", failure.what());
  }
}

}  // namespace

Content detect_named(std::string_view name, std::string_view start) {
  return about(name, [&] { return detect(name, start); });
}

TensorFile::TensorFile(const std::string& path) : path_(path) {
  auto file = std::make_unique<InputFile>(file_for(path));
  const std::string start = start_of(*file);
  const Content content = detect_named(file->path(), start);
  format_ = format_of(content);
  if (content == Content::raw) {
    refuse_format("cannot load ", in_quotes(file->path()), ": ",
                  start.empty() ? "it is empty" : "it is neither .npy nor safetensors");
  }
  if (content == Content::index) {
    read_shards(*file);
  } else {
    Header header = read_header(*file, content, start);
    names_ = about(file->path(), [&] { return NameIndex(header.entries); });
    add(std::move(header), std::move(file));
  }
}

void TensorFile::read_shards(const InputFile& index) {
  const std::vector<safetensors::Placement> placements = about(index.path(), [&] {
    return safetensors::parse_index(index.read_text(0, checked({0, index.size()}, index.size()).size));
  });
  std::map<std::string_view, Size> numbers;
  for (const auto& placement : placements) numbers.emplace(placement.shard, 0);
  const std::string folder = folder_of_index(index.path(), numbers.begin()->first);
  for (auto& [name, number] : numbers) {
    number = shards_.size();
    std::unique_ptr<InputFile> shard = open_shard(index, text(folder, name));
    const std::string start = start_of(*shard);
    if (detect_named(shard->path(), start) != Content::safetensors) {
      refuse_format("cannot load ", in_quotes(index.path()), ": the shard ", in_quotes(name), " is not safetensors");
    }
    Header header = read_header(*shard, Content::safetensors, start);
    add(std::move(header), std::move(shard));
  }

  about(index.path(), [&] {
    names_ = NameIndex(entries_);
    for (const auto& [name, shard] : placements) {
      const std::optional<Size> found = names_.find(entries_, name);
      if (found && entries_[*found].shard == numbers.at(shard)) continue;
      refuse_format("it puts ", tensor_named(name), " in the shard ", in_quotes(shard), ", which does not hold it");
    }
  });
}

void TensorFile::add(Header header, std::unique_ptr<InputFile> shard) {
  for (Entry& entry : header.entries) {
    entry.shard = static_cast<std::uint32_t>(shards_.size());
    bytes_ += entry.size;
  }
  shards_.push_back(std::move(shard));
  if (entries_.empty()) {
    entries_ = std::move(header.entries);
  } else {
    std::ranges::move(header.entries, std::back_inserter(entries_));
  }
  for (auto& [key, value] : metadata_) header.metadata[key] = std::move(value);  // the earlier shard wins
  metadata_.assign(header.metadata.begin(), header.metadata.end());
}

const Entry& TensorFile::entry(Size index) const {
  if (index < entries_.size()) return entries_[index];
  fail(Code::out_of_range, "there is no entry ", index, " in ", in_quotes(path_), ", which has ", entries_.size());
}

Size TensorFile::find(std::string_view name) const {
  if (const std::optional<Size> index = names_.find(entries_, name)) return *index;
  fail(Code::not_found, "there is no tensor ", in_quotes(name), " in ", in_quotes(path_),
       format_ == Format::npy ? "; the name of a .npy file's tensor is empty" : "");
}

}  // namespace mfy
