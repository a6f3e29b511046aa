#include "base/escape.hpp"

#include <array>
#include <bit>
#include <cstdio>

#include "base/failure.hpp"

namespace mfy {
namespace {

constexpr std::size_t longest_quoted = 400;

struct Character {
  unsigned code = 0;
  std::size_t size = 0;  // 0 if the bytes are not UTF-8
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > text.size()) return {};
  unsigned code = lead & (0x7FU >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if ((byte & 0xC0) != 0x80) return {};
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array least{0x80U, 0x800U, 0x10000U};
  if (code < least[size - 2] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return {};
  return {code, size};
}

bool misleads(unsigned code) {
  const auto within = [=](unsigned first, unsigned last) { return code >= first && code <= last; };
  return code < 0x20 || within(0x7F, 0x9F) || code == 0x61C || within(0x200B, 0x200F) || within(0x2028, 0x202E) ||
         within(0x2060, 0x2069) || code == 0xFEFF;
}

void append_escape(std::string& out, unsigned code, bool is_byte) {
  std::array<char, 16> digits{};
  std::snprintf(digits.data(), digits.size(), is_byte ? "\\x%02x" : "\\u%04x", code);
  out += digits.data();
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    if (size == 0) {
      append_escape(out, static_cast<unsigned char>(text[0]), true);
    } else if (code == '\\' || code == '\n' || code == '\t') {
      out += code == '\\' ? "\\\\" : code == '\n' ? "\\n" : "\\t";
    } else if (misleads(code)) {
      append_escape(out, code, size == 1);
    } else {
      out += text.substr(0, size);
    }
    text.remove_prefix(size == 0 ? 1 : size);
  }
  return out;
}

std::string in_quotes(std::string_view words) {
  if (words.size() <= longest_quoted) return text("'", escaped(words), "'");
  constexpr std::size_t half = longest_quoted / 2;
  return text("'", escaped(words.substr(0, half)), "...", escaped(words.substr(words.size() - half)), "'");
}

}  // namespace mfy
