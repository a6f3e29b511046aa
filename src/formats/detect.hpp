// What a file is, from its first bytes.
#pragma once

#include "formats/header.hpp"

namespace mfy {

/// How much of a file `detect` wants to see.
inline constexpr Size detect_bytes = 64 * kib;

enum class Content { raw, npy, safetensors, gguf, index };  // the first are numbered like Format

constexpr Format format_of(Content content) {
  return content == Content::index ? Format::safetensors : static_cast<Format>(content);
}

/// The content decides. The name only turns a file that claims no format into an error, if it promises one. So does
/// content that people are handed in place of a model. Fails with bad_format and a cause.
Content detect(std::string_view name, std::string_view start);

}  // namespace mfy
