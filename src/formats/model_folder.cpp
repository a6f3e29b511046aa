#include "formats/model_folder.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <set>

#include "base/os/descriptor.hpp"
#include "formats/header.hpp"

namespace mfy {
namespace {

namespace fs = std::filesystem;

/// Its links only lead to open files, as /dev/stdin does, and what stands beside them is no part of any model.
bool holds_descriptors(const fs::path& folder) {
  std::error_code ignored;
  const std::string real = fs::canonical(folder / ".", ignored);
  return real == "/dev" || real.starts_with("/proc/");
}

[[noreturn]] void refuse_folder(const std::string& path, const std::string& why) {
  throw Failure(Code::not_found, text("cannot load the folder ", in_quotes(path), ": ", why), ENOENT);
}

/// "'a', 'b' and 'c'"
std::string listed(const std::vector<std::string>& names) {
  constexpr Size most_shown = 12;
  std::string list;
  for (Size i = 0; i < std::min(names.size(), most_shown); ++i) {
    list += text(i == 0 ? "" : i + 1 == names.size() ? " and " : ", ", in_quotes(names[i]));
  }
  return names.size() > most_shown ? text(list, " and ", names.size() - most_shown, " more") : list;
}

bool remove_ending(std::string_view& name, std::string_view ending) {
  const bool has_it = name.ends_with(ending);
  if (has_it) name.remove_suffix(ending.size());
  return has_it;
}

/// The models in a folder, by the names of their files. transformers and diffusers put a variant before the last dot:
/// "model.fp16.safetensors", "model.safetensors.index.fp16.json", and for its shards "model.fp16-00001-of-...".
class ModelsInFolder {
 public:
  explicit ModelsInFolder(std::string path) : path_(std::move(path)) {
    const std::vector<std::string> names = names_in(path_);
    for (const std::string& name : names) add_safetensors(name);
    if (!models_.empty() || !shards_.empty()) return;
    for (const std::string& name : names) add_gguf(name);
  }

  bool has_any() const { return !models_.empty(); }

  ModelFiles choose(std::string_view variant) {
    if (!variant.empty()) keep_variant(variant);
    const std::set<std::string> plain = stems();
    std::erase_if(models_,
                  [&](const auto& model) { return variant.empty() && plain.contains(without_variant(model.first)); });
    if (models_.contains("model")) return in_folder(models_["model"]);
    // Beside an index, the other files may be its shards.
    const auto lacks_index = [](const auto& model) { return model.second.index.empty(); };
    if (!std::ranges::all_of(models_, lacks_index)) {
      std::erase_if(models_, lacks_index);
    } else if (variant.empty() || models_.empty()) {
      check_no_lone_shard();
    }
    if (models_.size() == 1) return in_folder(models_.begin()->second);
    check_no_pipeline();
    if (models_.empty())
      refuse_folder(path_, "it has no model.safetensors.index.json and no .safetensors file or .gguf file");
    refuse_format("cannot load the folder ", in_quotes(path_), ": it has ", models_.size() == 2 ? "both " : "",
                  listed(file_names()), "; name the one to load, or its variant");
  }

 private:
  /// Empty if it has none.
  static std::string without_variant(const std::string& stem) {
    const Size dot = stem.rfind('.');
    return stem.substr(0, dot == std::string::npos ? 0 : dot);
  }

  void add_safetensors(const std::string& name) {
    constexpr std::string_view index_mark = ".safetensors.index";
    std::string_view stem = name;
    if (const Size mark = name.rfind(index_mark); remove_ending(stem, ".json") && mark != std::string::npos) {
      const std::string_view variant = stem.substr(mark + index_mark.size());
      if (variant.empty() || variant[0] == '.') models_[text(stem.substr(0, mark), variant)].index = name;
    } else if (stem = name; remove_ending(stem, safetensors_ending)) {
      const std::optional<ShardName> shard = ShardName::of(name);
      shard && shard->count > 1 ? shards_.push_back(name) : static_cast<void>(models_[std::string(stem)].single = name);
    }
  }

  /// Any part of a split model stands for them all.
  void add_gguf(const std::string& name) {
    std::string_view stem = name;
    if (!remove_ending(stem, ".gguf")) return;
    if (const std::optional<ShardName> part = ShardName::of(name)) stem = part->stem;
    models_.try_emplace(std::string(stem), ModelFiles{name, {}});
  }

  std::set<std::string> stems() const {
    std::set<std::string> all;
    for (const auto& [stem, files] : models_) all.insert(stem);
    return all;
  }

  std::vector<std::string> file_names() const {
    std::vector<std::string> names;
    names.reserve(models_.size());
    for (const auto& [stem, files] : models_) names.push_back(files.single.empty() ? files.index : files.single);
    return names;
  }

  void keep_variant(std::string_view variant) {
    const std::vector<std::string> all = file_names();
    std::erase_if(models_, [&](const auto& model) {
      return !model.first.ends_with(text(".", variant)) && !model.first.ends_with(text("-", variant));
    });
    std::erase_if(shards_,
                  [&](const std::string& shard) { return shard.find(text(".", variant)) == std::string::npos; });
    if (has_any() || !shards_.empty()) return;
    check_no_pipeline();
    refuse_folder(path_, text("it has no variant ", in_quotes(variant), all.empty() ? "" : ", but only ", listed(all)));
  }

  /// One that belongs to no variant with an index.
  void check_no_lone_shard() const {
    for (const std::string& name : shards_) {
      const ShardName shard = ShardName::of(name).value_or(ShardName{});
      const std::string stem =
          text(shard.stem, shard.ending.substr(0, shard.ending.size() - safetensors_ending.size()));
      if (models_.contains(stem) || models_.contains(without_variant(stem))) continue;
      refuse_folder(path_, text("it has the shard ", in_quotes(name), ", but no model.safetensors.index.json"));
    }
  }

  void check_no_pipeline() const {
    if (!is_listed(fs::path(path_) / "model_index.json")) return;
    std::vector<std::string> parts = names_in(path_);
    std::erase_if(parts, [this](const std::string& name) {
      bool has_model = false;
      ignore_errors([&] { has_model = ModelsInFolder(fs::path(path_) / name).has_any(); });
      return !has_model;
    });
    if (parts.empty()) return;
    refuse_folder(path_, text("it is a diffusers pipeline; load the folder of one of its parts, ", listed(parts)));
  }

  ModelFiles in_folder(const ModelFiles& names) const {
    const auto path_of = [this](const std::string& name) {
      return name.empty() ? name : (fs::path(path_) / name).native();
    };
    return {path_of(names.single), path_of(names.index)};
  }

  std::string path_;
  std::map<std::string, ModelFiles> models_;  // by their stems, which end in the variant
  std::vector<std::string> shards_;
};

/// Those of the two that are there.
ModelFiles file_or_its_index(const std::string& single) {
  const std::string index = text(single, index_ending);
  return {is_listed(single) ? single : "", is_listed(index) ? index : ""};
}

}  // namespace

std::optional<ShardName> ShardName::of(std::string_view name) {
  constexpr std::string_view between = "-of-";
  const Size middle = name.rfind(between);
  const Size dash =
      middle == std::string_view::npos || middle == 0 ? std::string_view::npos : name.rfind('-', middle - 1);
  if (dash == std::string_view::npos) return {};
  ShardName parts{name.substr(0, dash), 0, 0, {}};
  const auto number = std::from_chars(name.begin() + dash + 1, name.end(), parts.number);
  const auto count = std::from_chars(name.begin() + middle + between.size(), name.end(), parts.count);
  parts.ending = {count.ptr, name.end()};
  const bool has_numbers = number.ec == std::errc() && number.ptr == name.begin() + middle && count.ec == std::errc();
  return has_numbers && parts.ending.starts_with('.') ? std::optional(parts) : std::nullopt;
}

std::string ShardName::text() const {
  return mfy::text(stem, "-", five_digits(number), "-of-", five_digits(count), ending);
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator next(folder, error), end; !error && next != end; next.increment(error)) {
    if (std::string name = next->path().filename(); !name.starts_with('.')) names.push_back(std::move(name));
  }
  if (error) refuse_file("list", folder, error.value());
  std::ranges::sort(names);
  return names;
}

bool is_listed(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

ModelFiles files_for(const std::string& path, std::string_view variant) {
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    if (!variant.empty() && is_listed(path)) {
      fail(Code::invalid_argument, "a variant is chosen among the files of a folder, and ", in_quotes(path),
           " is none");
    }
    // A save with shards has put an index in that file's place.
    const ModelFiles found = path.ends_with(safetensors_ending) ? file_or_its_index(path) : ModelFiles{};
    return found.single.empty() && !found.index.empty() ? found : ModelFiles{path, {}};
  }
  if (variant.empty()) {
    ModelFiles usual = file_or_its_index(fs::path(path) / usual_model_name);
    if (!usual.single.empty() || !usual.index.empty()) return usual;
  }
  return ModelsInFolder(path).choose(variant);
}

std::string folder_of_index(const std::string& index, std::string_view shard) {
  constexpr int most_links = 40;
  std::optional<std::string> first;
  std::error_code error;
  fs::path file = index;
  // A file that has been removed, or never had a name, is shown by /proc under one that does not exist.
  for (int links = 0; links < most_links && !error && is_listed(file); ++links) {
    const fs::path folder = fs::path(file).remove_filename();
    if (!holds_descriptors(folder)) {
      if (is_listed(folder / shard)) return folder;
      if (!first) first = folder;
    }
    file = folder / fs::read_symlink(file, error);
  }
  if (!first) refuse_format("it lies in no folder, so its shards cannot be found; give its path");
  return *first;
}

std::string path_of_shard(const std::string& folder, std::string_view shard) {
  std::string path = text(folder, shard);
  const Size slash = shard.rfind('/');
  if (slash == std::string_view::npos) return path;
  std::error_code error;
  const fs::path inner = fs::canonical(text(folder, shard.substr(0, slash + 1)), error);
  if (error) refuse_file("open", path, error.value());
  const fs::path outer = fs::canonical(folder + ".", error);
  if (error || std::ranges::mismatch(outer, inner).in1 != outer.end()) {
    refuse_format("the shard ", in_quotes(shard), " lies outside the model's folder, through a link to another");
  }
  return path;
}

}  // namespace mfy
