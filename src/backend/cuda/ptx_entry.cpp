#include "backend/cuda/ptx_entry.hpp"

#include <algorithm>
#include <charconv>

namespace mfy::cuda {
namespace {

/// Removes and returns the next word or punctuation mark, passing over comments. Empty at the end.
std::string_view take_token(std::string_view& rest) {
  for (;;) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    if (!rest.starts_with("//") && !rest.starts_with("/*")) break;
    const std::string_view closer = rest[1] == '/' ? "\n" : "*/";
    const std::size_t end = rest.find(closer, 2);
    rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + closer.size());
  }
  const std::string_view token = rest.substr(0, std::max<std::size_t>(rest.find_first_of(" \t\r\n(),[]{}/"), 1));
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
