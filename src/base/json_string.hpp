// Text as a JSON string, with its quotes.
#pragma once

#include <string>
#include <string_view>

namespace mfy {

/// For a file's header. Fails with invalid_argument unless it is UTF-8.
std::string json_string(std::string_view text);

/// For a trace, which people read: all but ASCII is escaped, and stray bytes become U+FFFD.
std::string in_json_quotes(std::string_view text);

}  // namespace mfy
