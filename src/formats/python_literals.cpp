#include "formats/python_literals.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

namespace mfy {

using namespace std::string_view_literals;

std::string_view Literals::skip_blanks() {
  for (;;) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n\f"), rest_.size()));
    if (!rest_.starts_with('#') && !rest_.starts_with("\\\n")) return rest_;
    rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
  }
}

bool Literals::take(std::string_view token) {
  const bool found = is_next(token);
  if (found) rest_.remove_prefix(token.size());
  return found;
}

void Literals::expect(std::string_view token) {
  if (!take(token)) refuse(in_quotes(token));
}

std::string_view Literals::quoted() {
  take("u");  // Python 2's prefix
  if (!is_next("'") && !is_next("\"")) refuse("a string");
  Size end = 1;
  while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2U : 1U;
  if (end >= rest_.size()) refuse("a string");
  return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end + 1);
}

std::string_view Literals::string() {
  const std::string_view whole = quoted();
  return whole.substr(1, whole.size() - 2);
}

bool Literals::boolean() {
  const bool is_true = take("True");
  if (!is_true && !take("False")) refuse("True or False");
  return is_true;
}

Size Literals::count() {
  take("+");
  const int base = take("0x") ? 16 : take("0o") ? 8 : take("0b") ? 2 : 10;
  Size number = 0;
  const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number, base);
  if (error == std::errc::result_out_of_range) refuse_format("a number in its shape overflows 64 bits");
  if (error != std::errc()) refuse("a whole number that is not negative");
  rest_.remove_prefix(static_cast<Size>(end - rest_.data()));
  take("L");  // Python 2's suffix
  return number;
}

void Literals::expect_end() {
  if (skip_blanks().find_first_not_of(" \t\r\n\0"sv) != std::string_view::npos) refuse("only padding");
}

void Literals::refuse(const std::string& wanted) const {
  refuse_format("its header is malformed: it should have ", wanted, " at its byte ", size_ - rest_.size());
}

}  // namespace mfy
