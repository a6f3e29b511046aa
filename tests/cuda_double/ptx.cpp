#include "ptx.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "host_pages.hpp"

namespace cuda_double {
namespace {

/// Splits text into words, directives, strings and single punctuation marks, skipping comments.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : text_(text) { next(); }

  /// Empty at the end of the text.
  std::string_view peek() const { return current_; }

  std::string_view next() {
    const std::string_view taken = current_;
    skip_blanks();
    current_ = text_.substr(position_, token_length());
    position_ += current_.size();
    return taken;
  }

  bool accept(std::string_view token) {
    if (current_ != token) return false;
    next();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail("expected '" + std::string(token) + "'");
  }

  /// Reads the number that follows `prefix` in the current token, such as 90 in "sm_90a".
  unsigned number(std::string_view prefix = "") {
    unsigned value = 0;
    if (!current_.starts_with(prefix) ||
        std::from_chars(current_.begin() + prefix.size(), current_.end(), value).ec != std::errc{}) {
      fail("expected " + std::string(prefix) + "<number>");
    }
    next();
    return value;
  }

  [[noreturn]] void fail(const std::string& problem) const {
    const auto line = 1 + std::count(text_.begin(), text_.begin() + position_, '\n');
    throw PtxError{"PTX line " + std::to_string(line) + ": error: " + problem + " near '" + std::string(current_) +
                   "'"};
  }

 private:
  static bool is_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$'; }

  void skip_blanks() {
    while (position_ < text_.size()) {
      const std::string_view rest = text_.substr(position_);
      if (rest.starts_with("//")) {
        position_ += std::min(rest.find('\n'), rest.size());
      } else if (rest.starts_with("/*")) {
        const std::size_t end = rest.find("*/", 2);
        if (end == std::string_view::npos) fail("unterminated comment");
        position_ += end + 2;
      } else if (std::isspace(static_cast<unsigned char>(rest[0])) != 0) {
        ++position_;
      } else {
        return;
      }
    }
  }

  std::size_t token_length() const {
    const std::string_view rest = text_.substr(position_);
    if (rest.starts_with('"')) {
      const std::size_t end = rest.find('"', 1);
      if (end == std::string_view::npos) fail("unterminated string");
      return end + 1;
    }
    if (rest.empty() || !(is_word(rest[0]) || rest[0] == '.' || rest[0] == '%')) return 1;
    std::size_t length = 1;
    while (length < rest.size() && is_word(rest[length])) ++length;
    return length;
  }

  std::string_view text_;
  std::string_view current_;
  std::size_t position_ = 0;
};

/// The size of a type such as ".u64"; 0 for any other token.
std::size_t size_of_type(std::string_view token) {
  if (token.size() < 3 || token[0] != '.' || std::string_view("bsuf").find(token[1]) == std::string_view::npos)
    return 0;
  std::size_t size = 1;
  for (const std::string_view bits : {"8", "16", "32", "64", "128"}) {
    if (token.substr(2) == bits) return size;
    size *= 2;
  }
  return 0;
}

std::string_view parse_name(Tokens& tokens) {
  const char first = tokens.peek().empty() ? ' ' : tokens.peek()[0];
  if (std::isalpha(static_cast<unsigned char>(first)) == 0 && first != '_' && first != '$' && first != '%') {
    tokens.fail("expected a name");
  }
  return tokens.next();
}

PtxParam parse_param(Tokens& tokens, std::size_t first_free_offset) {
  tokens.expect(".param");
  std::size_t size = 0;
  std::size_t alignment = 1;
  bool describes_pointee = false;
  while (tokens.peek().starts_with('.')) {
    const std::string_view directive = tokens.next();
    if (directive == ".ptr") describes_pointee = true;
    if (directive == ".align") {
      const std::size_t value = tokens.number();
      if (!describes_pointee) alignment = value;
    }
    size = std::max(size, size_of_type(directive));
  }
  if (size == 0) tokens.fail("a parameter has no known type");
  alignment = std::max(alignment, size);
  parse_name(tokens);
  if (tokens.accept("[")) {
    size *= tokens.number();
    tokens.expect("]");
  }
  return {round_up(first_free_offset, alignment), size};
}

void skip_block(Tokens& tokens) {
  tokens.expect("{");
  for (int depth = 1; depth > 0;) {
    if (tokens.peek().empty()) tokens.fail("expected '}'");
    const std::string_view token = tokens.next();
    if (token == "{") ++depth;
    if (token == "}") --depth;
  }
}

PtxEntry parse_entry(Tokens& tokens) {
  PtxEntry entry;
  entry.name = parse_name(tokens);
  if (tokens.accept("(") && !tokens.accept(")")) {
    do {
      entry.params.push_back(parse_param(tokens, entry.param_bytes()));
    } while (tokens.accept(","));
    tokens.expect(")");
  }
  // Tuning directives, such as ".maxntid 256, 1, 1", may precede the body.
  while (!tokens.peek().empty() && tokens.peek() != "{" && tokens.peek() != ".entry") tokens.next();
  skip_block(tokens);
  return entry;
}

}  // namespace

PtxOutline parse_ptx(std::string_view text) {
  Tokens tokens(text);
  PtxOutline outline;
  tokens.expect(".version");
  const unsigned major = tokens.number();
  outline.version = static_cast<int>(major * 10 + tokens.number("."));
  tokens.expect(".target");
  outline.target = static_cast<int>(tokens.number("sm_"));
  while (!tokens.peek().empty()) {
    if (tokens.accept(".entry")) {
      PtxEntry entry = parse_entry(tokens);
      for (const PtxEntry& earlier : outline.entries) {
        if (earlier.name == entry.name) tokens.fail("a second entry is named " + entry.name);
      }
      outline.entries.push_back(std::move(entry));
    } else if (tokens.peek() == "{") {
      skip_block(tokens);
    } else if (tokens.next() == "}") {
      tokens.fail("unmatched '}'");
    }
  }
  return outline;
}

}  // namespace cuda_double
