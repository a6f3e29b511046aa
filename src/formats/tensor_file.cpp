#include "formats/tensor_file.hpp"

#include <algorithm>
#include <filesystem>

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

safetensors::Index read_index(const InputFile& file) {
  return about(file.path(), [&] {
    format_limits::header_bytes.check("the index", file.size());
    return safetensors::parse_index(file.read_text(0, file.size()));
  });
}

std::unique_ptr<InputFile> open_settled(const std::string& path, const std::string& name = {}) {
  auto file = std::make_unique<InputFile>(path, name);
  file->wait_until_writes_show();
  return file;
}

std::unique_ptr<InputFile> open_shard(const InputFile& index, const std::string& folder, std::string_view name) {
  try {
    return open_settled(path_of_shard(folder, name));
  } catch (const Failure& failure) {
    const char* const state = failure.code() == Code::bad_format  ? ""
                              : failure.code() == Code::not_found ? "a shard is missing: "
                                                                  : "a shard is unreadable: ";
    throw failure.within(text("cannot load ", in_quotes(index.path()), ": ", state));
  }
}

HeaderPlace locate_in_shard(const InputFile& index, const InputFile& shard) {
  const std::string start = start_of(shard);
  if (detect_named(shard.path(), start) != Content::safetensors) {
    refuse_format("cannot load ", in_quotes(index.path()), ": the shard ", in_quotes(shard.path()),
                  " is not safetensors");
  }
  return about(shard.path(), [&] { return safetensors::locate(start, shard.size()); });
}

/// `start` is its first bytes.
Entry read_npy(const InputFile& file, Size offset, Size size, std::string_view start) {
  const HeaderPlace place = npy::locate(start, size);
  Entry entry = npy::parse(file.read_text(offset + place.offset, place.size), place, size);
  entry.offset += offset;
  return entry;
}

gguf::Header read_gguf_header(const InputFile& file, std::pmr::memory_resource& memory) {
  return about(file.path(), [&] {
    if (!gguf::is_gguf(file.read_text(0, std::min<Size>(file.size(), 8)))) refuse_format("it is not GGUF");
    return gguf::parse([&](Size offset, Size count) { return file.read_text(offset, count); }, file.size(), memory);
  });
}

}  // namespace

/// A model that is saved as one file over its shards keeps their index, which is then stale. But that file may also be
/// one of the shards.
bool names_as_shard(const std::string& index, const std::string& file) {
  const auto is_that_file = [&](const std::string& shard) {
    std::error_code ignored;
    return std::filesystem::equivalent(std::filesystem::path(index).replace_filename(shard), file, ignored);
  };
  try {
    const std::vector<std::string> shards = read_index(InputFile(index)).shards;
    return shards.size() > 1 && std::ranges::any_of(shards, is_that_file);
  } catch (const Failure&) {
    return false;
  }
}

Content detect_named(std::string_view name, std::string_view start) {
  return about(name, [&] { return detect(name, start); });
}

Ref<TensorFile> TensorFile::open(const std::string& path, std::string_view variant) {
  constexpr Size most_tries = 8;
  for (Size tries = 1;; ++tries) {
    auto opened = Ref<TensorFile>::adopt(new TensorFile(path));
    if (opened->read_model(variant, tries < most_tries)) return opened;
  }
}

Ref<TensorFile> TensorFile::open(const std::string& path, const std::string& name, std::span<const Member> members) {
  auto opened = Ref<TensorFile>::adopt(new TensorFile(name));
  opened->format_ = Format::npy;
  const InputFile& file = *opened->shards_.emplace_back(open_settled(path, name));
  about(name, [&] { format_limits::tensors.check("it", members.size()); });
  std::vector<Entry> entries;
  for (const Member& member : members) {
    try {
      if (!fits(member.offset, member.size, file.size())) refuse_format("it is cut short");
      const std::string start = file.read_text(member.offset, std::min(member.size, npy::start_bytes));
      if (!start.starts_with(npy::magic)) refuse_format("it is not a .npy file");
      entries.emplace_back(read_npy(file, member.offset, member.size, start)).name = member.name;
    } catch (const Failure& failure) {
      throw failure.within(text("cannot load the member ", in_quotes(member.name), " of ", in_quotes(name), ": "));
    }
  }
  std::ranges::stable_sort(entries, {}, &Entry::offset);
  opened->add_entries(std::move(entries), 0);
  about(name, [&] { opened->names_ = NameIndex(opened->entries_); });
  return opened;
}

bool TensorFile::read_model(std::string_view variant, bool may_give_up) {
  const auto [single, index] = files_for(path_, variant);
  const std::string& path = !index.empty() && (single.empty() || names_as_shard(index, single)) ? index : single;
  std::unique_ptr<InputFile> file;
  if (const auto failure = failure_of([&] { file = open_settled(path); })) {
    if (may_give_up && path != path_ && !is_listed(path)) return false;
    throw Failure(*failure);
  }
  const std::string start = start_of(*file);
  const Content content = detect_named(path, start);
  format_ = format_of(content);
  if (content != Content::index) {
    content == Content::gguf ? read_gguf(std::move(file)) : read_file(std::move(file), start, content);
    return true;
  }
  // A save changes shards only after it has replaced their index.
  const std::optional<Failure> failure = failure_of([&] { read_shards(*file, read_index(*file)); });
  if (!file->has_lost_its_name()) {
    if (failure) throw Failure(*failure);
    return true;
  }
  if (may_give_up) return false;
  throw Failure(Code::io, text("cannot load ", in_quotes(path), ": it is replaced whenever it is opened"), ESTALE);
}

void TensorFile::read_file(std::unique_ptr<InputFile> file, std::string_view start, Content content) {
  about(file->path(), [&] {
    if (content == Content::raw) {
      refuse_format(start.empty() ? "it is empty" : "it is neither .npy nor safetensors nor GGUF");
    }
    Header header;
    if (content == Content::npy) {
      header.entries.push_back(read_npy(*file, 0, file->size(), start));
    } else {
      const HeaderPlace place = safetensors::locate(start, file->size());
      // Slow storage charges for each read.
      const bool is_read = place.end() <= start.size();
      const std::string longer = is_read ? "" : file->read_text(place.offset, place.size);
      header = safetensors::parse(is_read ? start.substr(place.offset, place.size) : longer, place, file->size());
    }
    names_ = NameIndex(header.entries);
    add_entries(std::move(header.entries), 0);
    metadata_.assign(header.metadata.begin(), header.metadata.end());
  });
  shards_.push_back(std::move(file));
}

/// Any part of a split model stands for them all. Its metadata is the first part's.
void TensorFile::read_gguf(std::unique_ptr<InputFile> file) {
  const std::filesystem::path path = file->path();
  const std::string name = path.filename();
  gguf::Header given = read_gguf_header(*file, value_memory_);
  const auto count_in = [&](const gguf::Header& header, const char* key) {
    return about(path.native(), [&] { return header.count_at(key); });
  };
  const Size parts = std::max<Size>(count_in(given, "split.count").value_or(1), 1);
  const std::optional<Size> tensors = count_in(given, "split.tensors.count");
  ShardName part = ShardName::of(name).value_or(ShardName{});
  about(path.native(), [&] {
    format_limits::shards.check("it", parts);
    if (parts == 1 || (part.count == parts && part.number >= 1 && part.number <= parts)) return;
    refuse_format("it is one of ", parts, " parts, and the others are found only by names such as ",
                  in_quotes(ShardName{"model", 1, parts, ".gguf"}.text()));
  });
  const Size own_number = parts == 1 ? 1 : part.number;
  shards_.resize(parts);
  const InputFile& own = *(shards_[own_number - 1] = std::move(file));
  Size header_bytes = 0;
  for (part.number = 1; part.number <= parts; ++part.number) {
    std::unique_ptr<InputFile>& shard = shards_[part.number - 1];
    if (!shard) shard = open_shard(own, std::filesystem::path(path).remove_filename(), part.text());
    gguf::Header header = shard.get() == &own ? std::exchange(given, {}) : read_gguf_header(*shard, value_memory_);
    about(shard->path(), [&] {
      if (parts > 1 && (header.count_at("split.no") != part.number - 1 || header.count_at("split.count") != parts)) {
        refuse_format("its metadata does not say that it is part ", part.number, " of ", parts, ", as its name does");
      }
      format_limits::all_header_bytes.check("the model", header_bytes += header.bytes);
      format_limits::tensors.check("the model", entries_.size() + header.entries.size());
    });
    add_entries(std::move(header.entries), part.number - 1);
    if (part.number != 1) continue;
    for (const auto& [key, value] : header.metadata) {
      metadata_.emplace_back(key, value.as_text());
      values_.push_back(value);
    }
  }
  about(path.native(), [&] {
    names_ = NameIndex(entries_);
    if (parts == 1 || tensors.value_or(entries_.size()) == entries_.size()) return;
    refuse_format("its parts have ", entries_.size(), " tensors, and its metadata says ", tensors.value_or(0));
  });
}

std::vector<Size> TensorFile::open_shards(const InputFile& file, const safetensors::Index& index) {
  const std::string folder = about(file.path(), [&] { return folder_of_index(file.path(), index.shards.front()); });
  std::map<InputFile::Identity, Size> opened;
  std::vector<Size> numbers;
  for (const std::string& name : index.shards) {
    std::unique_ptr<InputFile> shard = open_shard(file, folder, name);
    const auto [known, is_new] = opened.try_emplace(shard->identity(), shards_.size());
    if (is_new) shards_.push_back(std::move(shard));
    numbers.push_back(known->second);
  }
  return numbers;
}

void TensorFile::read_shards(const InputFile& file, const safetensors::Index& index) {
  const std::vector<Size> numbers = open_shards(file, index);

  // The limits come before any parsing, the cheapest first.
  std::vector<HeaderPlace> places;
  Size header_bytes = 0;
  for (const auto& shard : shards_) {
    header_bytes += places.emplace_back(locate_in_shard(file, *shard)).size;
    about(file.path(), [&] { format_limits::all_header_bytes.check("the model", header_bytes); });
  }
  const auto header_of = [&](Size number) {
    return shard(number).read_text(places[number].offset, places[number].size);
  };
  safetensors::Census census;
  for (Size number = 0; number < shards_.size(); ++number) {
    about(shard(number).path(), [&] { census.add(header_of(number), "with this shard, the model"); });
  }

  Metadata metadata;
  for (Size number = 0; number < shards_.size(); ++number) {
    Header header = about(shard(number).path(),
                          [&] { return safetensors::parse(header_of(number), places[number], shard(number).size()); });
    // A shard that was kept from an older model may hold what the index now takes from another.
    std::erase_if(header.entries, [&](const Entry& entry) {
      const auto placed = std::ranges::lower_bound(index.placements, entry.name, {},
                                                   [](const auto& each) -> auto& { return each.first; });
      return placed != index.placements.end() && placed->first == entry.name && numbers[placed->second] != number;
    });
    add_entries(std::move(header.entries), number);
    metadata.merge(header.metadata);  // the earlier shard wins
  }
  metadata_.assign(metadata.begin(), metadata.end());

  about(file.path(), [&] {
    names_ = NameIndex(entries_);
    for (const auto& [name, named] : index.placements) {
      const std::optional<Size> found = names_.find(entries_, name);
      if (found && entries_[*found].shard == numbers[named]) continue;
      refuse_format("it puts ", tensor_named(name), " in the shard ", in_quotes(index.shards[named]),
                    ", which does not hold it");
    }
  });
}

void TensorFile::add_entries(std::vector<Entry> entries, Size shard) {
  for (Entry& entry : entries) {
    entry.shard = static_cast<std::uint32_t>(shard);
    bytes_ += entry.size;
  }
  if (entries_.empty()) {
    entries_ = std::move(entries);
  } else {
    std::ranges::move(entries, std::back_inserter(entries_));
  }
}

gguf::Value TensorFile::value(Size index) const {
  if (index >= metadata_.size()) {
    fail(Code::out_of_range, "there is no metadata ", index, " in ", in_quotes(path_), ", which has ",
         metadata_.size());
  }
  const std::string& text = metadata_[index].second;
  return values_.empty() ? gguf::Value{.count = text.size(), .data = text.c_str()} : values_[index];
}

Size TensorFile::stamp() const {
  constexpr Size odd_factor = 0x9E3779B97F4A7C15;
  Size mixed = 0;
  for (const auto& each : shards_) {
    mixed = ((mixed + each->size()) * odd_factor + static_cast<Size>(each->written_ns())) * odd_factor;
  }
  return mixed;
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
