// Settings from the environment.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "base/checked.hpp"

namespace mfy {

/// `given` in lower case, without the white space and the quotes around it.
std::string normalised(std::string_view given);

/// Reads "4096", "512MiB", "1.5 G" or "unlimited". K, M, G and T are powers of 1024, with or without "B" or "iB".
std::optional<Size> parse_size(std::string_view typed);

/// Each of these gives nothing for a variable that is unset or blank, and fails for one that is malformed.
std::optional<std::string> text_setting(const char* name);
std::optional<Size> size_setting(const char* name);
std::optional<Size> count_setting(const char* name);
/// The position of the variable's value among `choices`.
std::optional<int> choice_setting(const char* name, std::initializer_list<std::string_view> choices);

}  // namespace mfy
