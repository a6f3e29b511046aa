#include "units.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <initializer_list>

namespace cli {
namespace {

/// Divides `value` until it suits one of the units, each `step` times the one before.
const char* scale(double& value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= step && unit + 1 != units.end(); ++unit) value /= step;
  return *unit;
}

}  // namespace

std::optional<std::size_t> parse_count(std::string_view typed) {
  std::size_t count = 0;
  const auto [stop, error] = std::from_chars(typed.begin(), typed.end(), count);
  if (error != std::errc() || stop != typed.end()) return std::nullopt;
  return count;
}

std::optional<std::size_t> parse_size(std::string_view typed) {
  const std::size_t digits = std::min(typed.find_first_not_of("0123456789"), typed.size());
  const std::optional<std::size_t> count = parse_count(typed.substr(0, digits));
  std::string unit(typed.substr(digits));
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (!count || unit.empty() || unit == "b") return count;

  const std::size_t power = std::string_view("kmgt").find(unit.front());
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib")) return std::nullopt;
  const std::size_t factor = kib << (10 * power);
  if (*count > SIZE_MAX / factor) return std::nullopt;
  return *count * factor;
}

std::string number_text(double value) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f", value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2, value);
  return text.data();
}

std::string size_text(std::size_t bytes) {
  auto value = static_cast<double>(bytes);
  const char* const unit = scale(value, 1024, {" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"});
  const auto whole = static_cast<std::size_t>(value);
  return (static_cast<double>(whole) == value ? std::to_string(whole) : number_text(value)) + unit;
}

std::string time_text(double seconds) {
  double value = seconds * 1e9;
  const char* const unit = scale(value, 1000, {" ns", " us", " ms", " s"});
  return number_text(value) + unit;
}

std::string rate_text(std::size_t bytes, double seconds) {
  double value = static_cast<double>(bytes) / seconds;
  const char* const unit = scale(value, 1000, {" B/s", " kB/s", " MB/s", " GB/s"});
  return number_text(value) + unit;
}

}  // namespace cli
