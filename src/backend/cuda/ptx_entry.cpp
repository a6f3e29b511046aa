#include "backend/cuda/ptx_entry.hpp"

#include <algorithm>
#include <charconv>

namespace mfy::cuda {
namespace {

constexpr std::string_view blanks = " \t\r\n";
constexpr std::string_view punctuation = "(),;[]{}/";
// A dot starts a word, as directives need no space between them.
constexpr std::string_view word_ends = " \t\r\n(),;[]{}/.\"";

/// Removes and returns the next word or punctuation mark, passing over comments and strings. Empty at the end.
std::string_view take_token(std::string_view& rest) {
  const auto skip = [&](std::string_view opener, std::string_view closer) {
    if (!rest.starts_with(opener)) return false;
    const std::size_t end = rest.find(closer, opener.size());
    rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + closer.size());
    return true;
  };
  do {
    rest.remove_prefix(std::min(rest.find_first_not_of(blanks), rest.size()));
  } while (skip("//", "\n") || skip("/*", "*/") || skip("\"", "\""));
  const bool is_mark = rest.substr(0, 1).find_first_of(punctuation) == 0;
  const std::string_view token = rest.substr(0, is_mark ? 1 : rest.find_first_of(word_ends, 1));
  rest.remove_prefix(token.size());
  return token;
}

Size number_in(std::string_view digits) {
  Size value = 0;
  std::from_chars(digits.begin(), digits.end(), value);
  return value;
}

}  // namespace

std::optional<std::vector<Parameter>> ptx_parameters(std::string_view ptx, std::string_view entry) {
  ptx = ptx.substr(0, ptx.find('\0'));
  for (std::string_view token; token != ".entry" || take_token(ptx) != entry;) {
    token = take_token(ptx);
    if (token.empty()) return {};
  }
  std::vector<Parameter> parameters;
  if (take_token(ptx) != "(") return parameters;
  // Each reads ".param .u64 name" or ".param .align 8 .b8 name[24]".
  for (std::string_view token = take_token(ptx); !token.empty() && token != ")"; token = take_token(ptx)) {
    if (token == ".param") parameters.emplace_back();
    if (parameters.empty()) continue;
    Size& bytes = parameters.back().bytes;
    if (bytes == 0 && token.size() > 2 && token[0] == '.') bytes = number_in(token.substr(2)) / 8;
    if (token == "[") bytes *= number_in(take_token(ptx));
  }
  return parameters;
}

}  // namespace mfy::cuda
