// The user's text, made safe to put among our own.
#pragma once

#include <string>
#include <string_view>

namespace mfy {

/// A JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view given);

/// In single quotes, on one line, with nothing that a terminal would obey.
std::string quoted_for_people(std::string_view given);

}  // namespace mfy
