// Text from a file or from the user, made safe to show.
#pragma once

#include <string>
#include <string_view>

namespace mfy {

/// Valid UTF-8, with backslash escapes for controls, invisible and direction-changing characters, and stray bytes.
std::string escaped(std::string_view text);

/// Escaped and in single quotes, for a message. The middle of a very long text is left out.
std::string in_quotes(std::string_view words);

}  // namespace mfy
