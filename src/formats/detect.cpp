#include "formats/detect.hpp"

#include <algorithm>

#include "formats/gguf.hpp"
#include "formats/npy.hpp"

namespace mfy {
namespace {

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string_view without_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

/// The format has no magic, so it takes a length that is not text and the start of a JSON object.
bool is_safetensors(std::string_view start) {
  if (start.size() < 9) return false;
  const Size length = little_endian(start, 0, 8);
  const bool is_plausible = length >= 2 && length < 4 * gib;
  const std::string_view json = without_blanks(start.substr(8));
  if (json.empty()) return is_plausible && start.size() >= detect_bytes && length > detect_bytes - 8;
  if (json[0] != '{') return false;
  const std::string_view members = without_blanks(json.substr(1));
  if (is_plausible) return members.empty() || members[0] == '"' || members[0] == '}';
  const auto is_text = [](char byte) { return (byte >= ' ' && byte <= '~') || has("\t\r\n", {&byte, 1}); };
  return !std::ranges::all_of(start.substr(0, 8), is_text) && has(members, "\"data_offsets\"");
}

/// The protocol's marker, then a frame or one of the opcodes that begin a value.
bool is_pickle(std::string_view start) {
  return start.size() > 3 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 &&
         has("\x95\x8a\x8c}]()cX", start.substr(2, 1));
}

bool is_html(std::string_view text) {
  const std::string start = lower_case(text.substr(0, 1024));
  return start.starts_with('<') && (has(start, "<!doctype html") || has(start, "<html") || has(start, "<head>"));
}

[[noreturn]] void refuse_pickle(const char* why) {
  refuse_format(why, " a Python pickle, which could run code and is never read; convert it to safetensors");
}

[[noreturn]] void refuse_zip(const char* why) {
  refuse_format(why, " a zip archive, as .npz files and PyTorch checkpoints are; Python's memferry.load reads the",
                " first, and memferry.torch.load_file the second");
}

void refuse_stand_ins(std::string_view start, std::string_view text) {
  if (text.starts_with("version https://git-lfs")) {
    refuse_format("it is a Git LFS pointer, not the data itself; fetch that with `git lfs pull`");
  }
  if (is_html(text)) refuse_format("it is an HTML page, perhaps from a failed download; download the file itself");
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) refuse_zip("it is");
  if (is_pickle(start)) refuse_pickle("it is");
}

Content from_name(std::string_view name, std::string_view start) {
  const std::string lower = lower_case(name);
  const auto ends_with = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view ending) { return lower.ends_with(ending); });
  };
  if (ends_with({".gguf"})) {
    refuse_format(start.empty() ? "it is empty"
                                : "it is not the GGUF file that its name says: it lacks the magic GGUF");
  }
  if (!ends_with({".npy", ".safetensors", ".index.json", ".npz", ".pkl", ".pickle", ".pt", ".pth", ".ckpt"})) {
    return Content::raw;
  }
  if (start.empty()) refuse_format("it is empty");
  if (ends_with({".index.json"})) return Content::index;  // its parser says what is wrong
  if (ends_with({".npz"})) refuse_zip("its name says that it is");
  if (!ends_with({".npy", ".safetensors"})) refuse_pickle("its name says that it is");
  if (start.size() < 9) refuse_format("it is cut short after ", Bytes{start.size()});
  if (ends_with({".npy"})) refuse_format("it is not the .npy file that its name says: it lacks the magic \\x93NUMPY");
  if (without_blanks(start.substr(8)).starts_with('{') || little_endian(start, 0, 8) < 4 * gib) {
    return Content::safetensors;
  }
  refuse_format("it is not the safetensors file that its name says: it does not start with a length and a JSON header");
}

}  // namespace

Content detect(std::string_view name, std::string_view start) {
  if (start.starts_with(npy::magic)) return Content::npy;
  if (is_safetensors(start)) return Content::safetensors;  // before the others, as its length may look like their magic
  if (gguf::is_gguf(start)) return Content::gguf;
  const std::string_view text = without_blanks(without_byte_order_mark(start));
  if (text.starts_with('{') && has(text, "\"weight_map\"")) return Content::index;
  refuse_stand_ins(start, text);
  return from_name(name, start);
}

}  // namespace mfy
