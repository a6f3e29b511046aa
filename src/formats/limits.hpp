// What a file or a model may have at most. docs/limits.md has the same table.
#pragma once

#include "base/checked.hpp"

namespace mfy {

struct FormatLimit {
  Size most;
  const char* counts;

  /// Fails with bad_format, and says "`whose` has ...", if `found` is past the limit.
  void check(const char* whose, Size found) const {
    if (found > most) [[unlikely]] {
      refuse(whose);
    }
  }
  [[noreturn]] void refuse(const char* whose) const;
};

namespace format_limits {

/// The limit that safetensors sets. It serves for the other formats and for indexes too.
inline constexpr FormatLimit header_bytes{100'000'000, "bytes"};
/// These four count all the shards of a model together.
inline constexpr FormatLimit all_header_bytes{250'000'000, "bytes of headers"};
inline constexpr FormatLimit shards{20'000, "shards"};
inline constexpr FormatLimit tensors{2'000'000, "tensors"};  // more than one header has room for
inline constexpr FormatLimit metadata_keys{1'000'000, "metadata keys"};
inline constexpr FormatLimit name_bytes{65'536, "bytes in one name"};
inline constexpr FormatLimit nesting{64, "levels of nesting"};
inline constexpr FormatLimit element_bytes{65'535, "bytes in one element"};
/// The JSON parser keeps such a stretch for its message, at up to thirty times its size.
inline constexpr FormatLimit bytes_between_strings{mib, "bytes between two strings"};

}  // namespace format_limits
}  // namespace mfy
