#include "formats/model_folder.hpp"

#include <algorithm>
#include <filesystem>

#include "base/os/descriptor.hpp"
#include "formats/header.hpp"

namespace mfy {
namespace {

namespace fs = std::filesystem;

/// Hidden files are left out: macOS leaves a "._" twin beside each file that it copies.
std::vector<std::string> names_in(const std::string& folder, std::string_view ending) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator next(folder, error), end; !error && next != end; next.increment(error)) {
    std::string name = next->path().filename();
    if (name.ends_with(ending) && !name.starts_with('.')) names.push_back(std::move(name));
  }
  if (error) refuse_file("list", folder, error.value());
  std::ranges::sort(names);
  return names;
}

/// As in "model-00001-of-00004.safetensors".
bool is_named_as_shard(std::string_view name) {
  const Size at = name.rfind("-of-");
  return at != std::string_view::npos && name.find_first_not_of("0123456789", at + 4) > at + 4 &&
         name.find("-of-00001.") == std::string_view::npos;
}

/// A link that points to nothing counts, so that the error is about that file.
bool is_listed(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

}  // namespace

std::string file_for(const std::string& path) {
  if (std::error_code ignored; !fs::is_directory(path, ignored)) return path;
  const fs::path folder = path;
  for (const char* name : {"model.safetensors.index.json", "model.safetensors"}) {
    if (is_listed(folder / name)) return folder / name;
  }
  const std::string refusal = text("cannot load the folder ", in_quotes(path), ": ");
  for (const char* ending : {".safetensors.index.json", ".safetensors"}) {
    const std::vector<std::string> names = names_in(path, ending);
    if (names.empty()) continue;
    if (is_named_as_shard(names[0])) {
      fail(Code::not_found, refusal, "it has the shard ", in_quotes(names[0]), ", but no model.safetensors.index.json");
    }
    if (names.size() == 1) return folder / names[0];
    refuse_format(refusal, "it has both ", in_quotes(names[0]), " and ", in_quotes(names[1]), "; name the one to load");
  }
  fail(Code::not_found, refusal, "it has no model.safetensors.index.json and no .safetensors file");
}

std::string folder_of_index(const std::string& index, std::string_view shard) {
  constexpr int most_links = 40;
  std::error_code error;
  fs::path file = index;
  for (int links = 0; links < most_links && !error; ++links) {
    if (is_listed(file.parent_path() / shard)) return file.remove_filename();
    file = file.parent_path() / fs::read_symlink(file, error);
  }
  return fs::path(index).remove_filename();
}

}  // namespace mfy
