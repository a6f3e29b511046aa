#include "base/quoting.hpp"

#include <array>
#include <bit>
#include <optional>

namespace mfy {
namespace {

struct Letter {
  std::optional<char32_t> code;  // nothing for a byte that is not UTF-8
  std::string_view bytes;
};

Letter first_letter(std::string_view rest) {
  const auto lead = static_cast<unsigned char>(rest.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return {lead, rest.substr(0, 1)};
  const Letter broken{std::nullopt, rest.substr(0, 1)};
  if (length == 1 || length > 4 || length > rest.size()) return broken;
  char32_t code = lead & (0x7FU >> length);
  for (const char next : rest.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return broken;
    code = code << 6 | static_cast<char32_t>(next & 0x3F);
  }
  constexpr std::array<char32_t, 5> least{0, 0, 0x80, 0x800, 0x10000};
  if (code < least.at(length) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return broken;
  return {code, rest.substr(0, length)};
}

/// Control characters, line separators, and the marks that change the direction of what follows.
bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

void append_escape(std::string& out, const char* prefix, char32_t value, int digits) {
  out += prefix;
  while (digits-- > 0) out += "0123456789abcdef"[value >> (4 * digits) & 0xF];
}

template <class Broken>
std::string quoted(std::string_view rest, char quote, Broken append_broken) {
  std::string out(1, quote);
  while (!rest.empty()) {
    const auto [code, bytes] = first_letter(rest);
    rest.remove_prefix(bytes.size());
    if (!code) {
      append_broken(out, static_cast<unsigned char>(bytes.front()));
    } else if (is_control(*code)) {
      append_escape(out, "\\u", *code, 4);
    } else {
      if (bytes.front() == quote || bytes.front() == '\\') out += '\\';
      out += bytes;
    }
  }
  return out + quote;
}

}  // namespace

std::string json_string(std::string_view given) {
  return quoted(given, '"', [](std::string& out, char32_t) { out += "\\ufffd"; });
}

std::string quoted_for_people(std::string_view given) {
  return quoted(given, '\'', [](std::string& out, char32_t byte) { append_escape(out, "\\x", byte, 2); });
}

}  // namespace mfy
