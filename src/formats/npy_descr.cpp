#include "formats/npy_descr.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace mfy::npy {
namespace {

constexpr auto numbers = std::to_array<TypeName>({
    {"b1", "bool"},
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
});

/// The other names that NumPy has for a kind and a size, on 64-bit Linux.
constexpr auto aliases = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"b1", " ? bool_ "},
    {"i1", " b byte "},
    {"i2", " h short "},
    {"i4", " i intc "},
    {"i8", " l q p n int int_ intp long longlong "},
    {"u1", " B ubyte "},
    {"u2", " H ushort "},
    {"u4", " I uintc "},
    {"u8", " L Q P N uint uintp ulong ulonglong "},
    {"f2", " e half "},
    {"f4", " f single "},
    {"f8", " d float double "},
    {"f16", " g float128 longdouble "},
    {"c8", " F csingle "},
    {"c16", " D complex cdouble "},
    {"c32", " G complex256 clongdouble "},
    {"M8", " M datetime64 "},
    {"m8", " m timedelta64 "},
    {"S1", " c "},
});

/// A type without fields.
struct Scalar {
  char kind = '\0';
  Size bytes = 0;
  std::optional<DType> number{};
};

Scalar scalar_of(std::string_view descr) {
  format_limits::name_bytes.check("it", descr.size());
  std::string_view name = descr.substr(descr.find_first_of("<>=|") == 0 ? 1 : 0);
  name = name.substr(0, name.find('['));  // a unit of time
  if (name.starts_with('O') || name.starts_with("object")) {
    refuse_format("it holds an object array, whose pickled Python objects could run code; save an array of numbers");
  }
  if (const auto* const own = std::ranges::find(numbers, name, &TypeName::ours); own != numbers.end())
    name = own->theirs;
  for (const auto& [usual, others] : aliases) {
    if (name.find(' ') == std::string_view::npos && others.find(text(" ", name, " ")) != std::string_view::npos) {
      name = usual;
    }
  }
  Scalar found;
  if (std::uint32_t size = 0; name.size() > 1 && std::from_chars(&name[1], name.end(), size).ptr == name.end()) {
    found = {name[0], name[0] == 'U' ? Size{size} * 4 : size};
  }
  const std::string usual = text(std::string_view(&found.kind, 1), found.bytes);
  if (const auto* const own = std::ranges::find(numbers, usual, &TypeName::theirs); own != numbers.end()) {
    found.number = own->dtype();
  }
  // ml_dtypes gives one of its types NumPy's kind of floats, and all the others none.
  if (usual == "f1") found.number = dtype_named("float8_e5m2");
  const bool has_any_size = std::string_view("SaUV").find(found.kind) != std::string_view::npos;
  if (found.number || has_any_size || usual == "M8" || usual == "m8" || usual == "f16" || usual == "c32") return found;
  refuse_format("its dtype ", in_quotes(descr), " is not supported: NumPy has no such type");
}

/// Finds the size of a record, and spells its description again in plain Python 3.
class RecordReader {
 public:
  explicit RecordReader(Literals& header) : header_(header) {}

  Size read_type(Size depth) {  // NOLINT(misc-no-recursion): its depth has a limit
    format_limits::nesting.check("its dtype", depth);
    if (header_.take("[")) {
      Size bytes = 0;
      spelled += '[';
      header_.each_until("]", [&] {  // NOLINT(misc-no-recursion)
        format_limits::element_bytes.check("its dtype", bytes += read_field(depth));
      });
      close(']');
      return bytes;
    }
    if (!header_.take("(")) {
      const std::string_view descr = header_.string();
      spelled += text("'", descr, "'");
      return scalar_of(descr).bytes;
    }
    spelled += '(';
    return read_type_and_shape(depth);
  }

  std::string spelled;

 private:
  void close(char bracket) {
    if (spelled.ends_with(", ")) spelled.resize(spelled.size() - 2);
    spelled += bracket;
  }

  Size read_field(Size depth) {  // NOLINT(misc-no-recursion)
    header_.expect("(");
    spelled += '(';
    if (header_.take("(")) {  // a title before the name
      spelled += '(';
      header_.each_until(")", [&] { spelled += text(header_.quoted(), ", "); });
      close(')');
    } else {
      spelled += header_.quoted();
    }
    header_.expect(",");
    spelled += ", ";
    const Size bytes = read_type_and_shape(depth);
    spelled += ", ";
    return bytes;
  }

  /// Up to the closing bracket. The shape is optional.
  Size read_type_and_shape(Size depth) {  // NOLINT(misc-no-recursion)
    Size bytes = read_type(depth + 1);
    const auto read_length = [&] {
      const Size length = header_.count();
      bytes = checked_multiply(bytes, length).value_or(unlimited);
      spelled += text(length, ",");
    };
    if (header_.take(",") && !header_.is_next(")")) {
      spelled += ", (";
      header_.take("(") ? header_.each_until(")", read_length) : read_length();
      spelled += ')';
      header_.take(",");
    }
    header_.expect(")");
    spelled += ')';
    format_limits::element_bytes.check("its dtype", bytes);
    return bytes;
  }

  Literals& header_;
};

void take_as_bytes(Entry& entry, std::string stored_type, Size bytes) {
  if (bytes == 0) refuse_format("its dtype ", in_quotes(stored_type), " is not supported: its elements have no size");
  format_limits::element_bytes.check("its dtype", bytes);
  entry.dtype = {.lanes = static_cast<std::uint16_t>(bytes)};
  entry.stored_type = std::move(stored_type);
}

}  // namespace

void read_descr(Literals& header, Entry& entry) {
  entry.swap = 0;
  entry.stored_type.clear();
  entry.is_void = false;
  if (header.is_next("[")) {
    RecordReader record(header);
    const Size bytes = record.read_type(1);
    return take_as_bytes(entry, std::move(record.spelled), bytes);
  }
  const std::string_view descr = header.string();
  if (descr.find(',') != std::string_view::npos) {  // fields with no names
    Size bytes = 0;
    for (std::string_view rest = descr; !rest.empty() && bytes <= format_limits::element_bytes.most;) {
      const Size end = std::min(rest.find(','), rest.size());
      bytes += scalar_of(rest.substr(0, end)).bytes;
      rest.remove_prefix(std::min(rest.find_first_not_of(", ", end), rest.size()));
    }
    return take_as_bytes(entry, std::string(descr), bytes);
  }
  const Scalar scalar = scalar_of(descr);
  entry.is_void = scalar.kind == 'V';
  if (!scalar.number) return take_as_bytes(entry, std::string(descr), scalar.bytes);
  entry.dtype = *scalar.number;
  // The two halves of a complex number are swapped apart.
  const auto number_bytes = static_cast<std::uint8_t>(scalar.bytes / (scalar.kind == 'c' ? 2 : 1));
  if (descr[0] == '>' && number_bytes > 1) entry.swap = number_bytes;
}

std::optional<std::string> descr_of(DType type) {
  const auto* const own = std::ranges::find(numbers, name_of(type), &TypeName::ours);
  return own == numbers.end() ? std::nullopt : std::optional(text(type.bits == 8 ? "|" : "<", own->theirs));
}

}  // namespace mfy::npy
