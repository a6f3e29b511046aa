// The GGUF format, versions 2 and 3: a magic string, typed metadata, a table of tensors, and their aligned data.
// Nothing says how long the header is, so it is read as it is parsed.
#pragma once

#include <functional>
#include <memory_resource>

#include "formats/header.hpp"

namespace mfy::gguf {

/// Laid out and numbered like mfy_value.
struct Value {
  enum class Kind : std::int32_t { text, number, numbers, list };

  Kind kind = Kind::text;
  DType dtype{};
  Size count = 0;
  const void* data = nullptr;  // characters with a zero after them, numbers, or Values

  /// Text as it is, a number in decimal, and of an array only what it holds.
  std::string as_text() const;
};

struct Header {
  std::vector<Entry> entries;  // in the order of their bytes
  std::map<std::string, Value> metadata;
  Size bytes = 0;

  /// Fails if that key has anything but a whole number that is not negative.
  std::optional<Size> count_at(const std::string& key) const;
};

/// The magic string, and a version that is no text.
bool is_gguf(std::string_view start);

/// Gives `count` bytes of the file from `offset`, which it has.
using ReadBytes = std::function<std::string(Size offset, Size count)>;

/// Checks all but that the names differ, which NameIndex does. The values point into `memory`.
Header parse(const ReadBytes& read, Size file_size, std::pmr::memory_resource& memory);

}  // namespace mfy::gguf
