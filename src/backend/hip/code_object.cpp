#include "backend/hip/code_object.hpp"

#include <elf.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "base/escape.hpp"
#include "base/failure.hpp"

namespace mfy::hip {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view bundle_magic = "__CLANG_OFFLOAD_BUNDLE__";
// The type and the name of the ELF note that holds the metadata. Its size comes just before them.
constexpr std::string_view metadata_note = "\x20\0\0\0AMDGPU\0\0"sv;

/// Zero past the end.
template <class T>
T field_at(std::string_view bytes, Size offset) {
  T value{};
  if (fits(offset, sizeof value, bytes.size())) std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

/// A linker puts the table of sections last.
bool is_whole_elf(std::string_view code) {
  const auto header = field_at<Elf64_Ehdr>(code, 0);
  return header.e_shoff != 0 && fits(header.e_shoff, Size{header.e_shnum} * header.e_shentsize, code.size());
}

/// After a count, each entry is its code's offset and size, and the length of the name that follows.
bool is_whole_bundle(std::string_view code) {
  Size at = bundle_magic.size() + sizeof(Size);
  for (auto left = field_at<Size>(code, bundle_magic.size()); left != 0; --left) {
    const auto [offset, size, name] = field_at<std::array<Size, 3>>(code, at);
    at += 3 * sizeof(Size);
    if (!fits(at, name, code.size()) || !fits(offset, size, code.size())) return false;
    at += name;
  }
  return at <= code.size();
}

/// Finds one kernel's arguments in {"amdhsa.kernels": [{".name", ".args": [{".size", ".value_kind"}]}]}. It builds no
/// tree, since to destroy one takes memory, and ends the process where there is none.
struct MetadataReader {
  static constexpr Size kernel_depth = 3;
  static constexpr Size argument_depth = 5;

  bool key(const std::string& given) {
    last_key = given;
    return true;
  }
  bool string(const std::string& value) {
    if (depth == kernel_depth && last_key == ".name") is_wanted = value == entry;
    if (depth == argument_depth && last_key == ".value_kind") is_hidden = value.starts_with("hidden_");
    return true;
  }
  bool number_unsigned(Size value) {
    if (depth == argument_depth && last_key == ".size") size = value;
    return true;
  }
  bool start_object(std::size_t) { return ++depth <= argument_depth; }
  bool end_object() {
    if (depth == argument_depth && !is_hidden) arguments.push_back({std::nullopt, size});
    if (depth == kernel_depth && is_wanted && !found) found = arguments;
    if (depth == kernel_depth) arguments.clear();
    return end_array();
  }
  bool start_array(std::size_t count) { return start_object(count); }
  bool end_array() { return depth-- != 0; }
  static bool null() { return true; }
  static bool boolean(bool) { return true; }
  static bool number_integer(std::int64_t) { return true; }
  static bool number_float(double, const std::string&) { return true; }
  static bool binary(const nlohmann::json::binary_t&) { return true; }
  static bool parse_error(std::size_t, const std::string&, const std::exception&) { return false; }

  std::string_view entry;
  std::string last_key{};
  Size depth = 0;
  Size size = 0;
  bool is_hidden = false;
  bool is_wanted = false;
  std::vector<Parameter> arguments{};
  std::optional<std::vector<Parameter>> found{};
};

}  // namespace

bool is_code_object(const KernelSource& source) {
  const std::string_view code = source.code;
  const bool is_elf = code.starts_with(ELFMAG);
  if (!is_elf && !code.starts_with(bundle_magic)) return code.starts_with("CCOB");  // a compressed bundle
  if (is_elf ? is_whole_elf(code) : is_whole_bundle(code)) return true;
  fail(Code::invalid_argument, "the code object of kernel ", in_quotes(source.name), " is cut short at ",
       Bytes{code.size()}, "; read it as binary, and give its size");
}

std::optional<std::vector<Parameter>> code_object_parameters(std::string_view image, std::string_view entry) {
  const Size at = image.find(metadata_note);
  if (at == std::string_view::npos) return {};
  const std::string_view packed = image.substr(at + metadata_note.size(), field_at<std::uint32_t>(image, at - 4));
  MetadataReader reader{entry};
  nlohmann::json::sax_parse(packed.begin(), packed.end(), &reader, nlohmann::json::input_format_t::msgpack);
  return reader.found;
}

}  // namespace mfy::hip
