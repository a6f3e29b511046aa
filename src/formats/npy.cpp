#include "formats/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace mfy::npy {
namespace {

using namespace std::string_view_literals;

constexpr Size data_alignment = 64;  // as NumPy writes it

constexpr std::array<TypeName, 15> types{{
    {"b1", "bool"},
    {"?", "bool"},
    {"i1", "int8"},
    {"i2", "int16"},
    {"i4", "int32"},
    {"i8", "int64"},
    {"u1", "uint8"},
    {"u2", "uint16"},
    {"u4", "uint32"},
    {"u8", "uint64"},
    {"f2", "float16"},
    {"f4", "float32"},
    {"f8", "float64"},
    {"c8", "complex64"},
    {"c16", "complex128"},
}};

/// Reads the few Python literals that a header has. Blanks may stand before each token.
class Literals {
 public:
  explicit Literals(std::string_view source) : rest_(source), size_(source.size()) {}

  bool take(std::string_view token) {
    skip(blanks);
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }
  void expect(std::string_view token) {
    if (!take(token)) refuse(in_quotes(token));
  }
  /// Calls `item()` for each member up to the `closing` bracket. The last may have a comma too.
  template <class Item>
  void each_until(std::string_view closing, Item&& item) {
    while (!take(closing)) {
      item();
      if (!take(",")) return expect(closing);
    }
  }

  std::string_view string() {
    take("u");  // Python 2's prefix
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const Size end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) refuse("a string");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }
  bool boolean() {
    const bool is_true = take("True");
    if (!is_true && !take("False")) refuse("True or False");
    return is_true;
  }
  Size count() {
    skip(blanks);
    Size number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error == std::errc::result_out_of_range) refuse_format("a number in its shape overflows 64 bits");
    if (error != std::errc()) refuse("a whole number that is not negative");
    rest_.remove_prefix(static_cast<Size>(end - rest_.data()));
    take("L");  // Python 2's suffix
    return number;
  }
  void expect_end() {
    skip(padding);
    if (!rest_.empty()) refuse("only padding");
  }

 private:
  static constexpr std::string_view blanks = " \t\r\n";
  static constexpr std::string_view padding = " \t\r\n\0"sv;

  void skip(std::string_view any_of) { rest_.remove_prefix(std::min(rest_.find_first_not_of(any_of), rest_.size())); }
  [[noreturn]] void refuse(const std::string& wanted) const {
    refuse_format("its header is malformed: it should have ", wanted, " at its byte ", size_ - rest_.size());
  }

  std::string_view rest_;
  Size size_;
};

void read_descr(Literals& header, Entry& entry) {
  if (header.take("[") || header.take("(")) {
    refuse_format("it holds a record array; save each field as an array of its own");
  }
  const std::string_view descr = header.string();
  const std::string_view name = descr.substr(descr.find_first_of("<>=|") == 0 ? 1 : 0);
  if (name.starts_with('O')) {
    refuse_format("it holds an object array, whose pickled Python objects could run code; save an array of numbers");
  }
  const auto* const type = std::ranges::find(types, name, &TypeName::theirs);
  if (type == types.end()) {
    refuse_format("its dtype ", in_quotes(descr),
                  " is not supported: only booleans, integers, and real and complex floats of up to 64 bits are");
  }
  entry.dtype = type->dtype();
  // The two halves of a complex number are swapped apart.
  const auto number_bytes = static_cast<std::uint8_t>(entry.dtype.bits / (name[0] == 'c' ? 16 : 8));
  if (descr[0] == '>' && number_bytes > 1) entry.swap = number_bytes;
}

void read_shape(Literals& header, Entry& entry) {
  header.expect("(");
  header.each_until(")", [&] {
    if (entry.shape.size() == max_rank) refuse_format("its shape has more than ", max_rank, " axes");
    entry.shape.push_back(header.count());
  });
}

void read_order(Literals& header, Entry& entry) { entry.column_major = header.boolean(); }

struct Field {
  std::string_view key;
  void (*read)(Literals&, Entry&);
};

}  // namespace

HeaderPlace locate(std::string_view start, Size file_size) {
  const Size major = little_endian(start, magic.size(), 1);
  const Size minor = little_endian(start, magic.size() + 1, 1);
  if (major < 1 || major > 3 || minor != 0) {
    refuse_format("it has version ", major, ".", minor, " of the .npy format, and only 1.0, 2.0 and 3.0 are known");
  }
  const Size at = magic.size() + 2;
  const Size width = major == 1 ? 2 : 4;
  return checked({at + width, little_endian(start, at, width)}, file_size);
}

Entry parse(std::string_view dictionary, HeaderPlace place, Size file_size) {
  std::vector<Field> missing{{"descr", read_descr}, {"fortran_order", read_order}, {"shape", read_shape}};
  Entry entry;
  Literals header(dictionary);
  header.expect("{");
  header.each_until("}", [&] {
    const std::string_view key = header.string();
    const auto field = std::ranges::find(missing, key, &Field::key);
    if (field == missing.end()) refuse_format("its header has the unknown or duplicate key ", in_quotes(key));
    header.expect(":");
    field->read(header, entry);
    missing.erase(field);
  });
  header.expect_end();
  if (!missing.empty()) refuse_format("its header has no '", missing.front().key, "'");

  entry.offset = place.end();
  entry.size = bits_in(entry) / 8;
  if (!fits(entry.offset, entry.size, file_size)) {
    refuse_format("it is cut short: its shape ", shape_text(entry.shape), " needs ", Bytes{entry.size}, ", and ",
                  Bytes{file_size - entry.offset}, " follow the header");
  }
  return entry;
}

std::string write(const Entry& entry) {
  const auto* const type = std::ranges::find(types, name_of(entry.dtype), &TypeName::ours);
  if (type == types.end()) {
    fail(Code::unsupported, "the tensor is ", entry.dtype, ", which .npy lacks; save it as safetensors");
  }
  const std::string list = shape_text(entry.shape);
  std::string dictionary = text("{'descr': '", entry.dtype.bits == 8 ? "|" : "<", type->theirs,
                                "', 'fortran_order': ", entry.column_major ? "True" : "False", ", 'shape': (",
                                list.substr(1, list.size() - 2), entry.shape.size() == 1 ? "," : "", "), }");
  // Version 1.0 has room for any shape of the greatest rank.
  std::string out = text(magic, "\1\0"sv);
  const Size before = out.size() + 2;
  dictionary.resize(round_up(before + dictionary.size() + 1, data_alignment) - before, ' ');
  dictionary.back() = '\n';
  append_little_endian(out, dictionary.size(), 2);
  return out + dictionary;
}

}  // namespace mfy::npy
