// What the header of a tensor file says, whatever its format. The parsers are pure functions of bytes. They fail with
// bad_format and a cause, which the caller puts after the file's name.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/escape.hpp"
#include "base/failure.hpp"
#include "formats/limits.hpp"
#include "tensor/layout.hpp"

namespace mfy {

/// Numbered like its namesake in the C API.
enum class Format : std::int32_t { raw, npy, safetensors, gguf };

/// A dense tensor in a file.
struct Entry {
  std::string name;
  std::vector<Size> shape;
  Size offset = 0;  // from the start of its file
  Size size = 0;
  DType dtype{};
  std::uint32_t shard = 0;
  bool column_major = false;
  std::uint8_t swap = 0;  // the size of its numbers if they are big-endian
  /// What the file calls a type that is none of ours, and loads as bytes: a quantisation, or a record of NumPy's.
  std::string stored_type{};
  Size row_elements = 0;  // if it is quantised: of its last axis, which the shape counts in bytes
  bool is_void = false;   // the file gives only the size of an element
};

/// An element type by its name in a format, and by its name here.
struct TypeName {
  std::string_view theirs;
  std::string_view ours;

  DType dtype() const { return dtype_named(ours).value_or(DType{}); }
};

using Metadata = std::map<std::string, std::string>;

struct Header {
  std::vector<Entry> entries;  // in the order of their bytes
  Metadata metadata;
};

/// Where the text of a header lies in its file. The data follows it.
struct HeaderPlace {
  Size offset = 0;
  Size size = 0;
  bool is_utf8 = true;  // or else Latin-1

  Size end() const { return offset + size; }
};

template <class... Parts>
[[noreturn]] void refuse_format(Parts... parts) {  // NOLINT(performance-unnecessary-*)
  fail(Code::bad_format, std::move(parts)...);
}

/// The number of `width` bytes at `offset`. Fails if `start` is too short for it.
Size little_endian(std::string_view start, Size offset, Size width);
void append_little_endian(std::string& out, Size number, Size width);

/// Fails if the header is too long, or longer than the file.
HeaderPlace checked(HeaderPlace place, Size file_size);

/// The bits that the entry's shape and type call for. Fails if they, or a stride, are more than a layout can count.
Size bits_in(const Entry& entry);

/// "00003", as shards are numbered.
std::string five_digits(Size number);
/// "tensor 'name'", or "the tensor" if it has no name.
std::string tensor_named(std::string_view name);
/// "[2, 3]"
std::string shape_text(std::span<const Size> shape);

/// Finds entries by name.
class NameIndex {
 public:
  NameIndex() = default;
  /// Fails if a name appears twice.
  explicit NameIndex(std::span<const Entry> entries);
  /// `entries` are those that it was made from.
  std::optional<Size> find(std::span<const Entry> entries, std::string_view name) const;

 private:
  std::vector<Size> sorted_;
};

}  // namespace mfy
