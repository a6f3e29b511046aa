// Sizes, times and rates, as people write them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace cli {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

/// Decimal digits and nothing else.
std::optional<std::size_t> parse_count(std::string_view typed);
/// A count with an optional unit: "8", "4K", "16MiB". Units are powers of 1024, as in the library's settings.
std::optional<std::size_t> parse_size(std::string_view typed);

/// "512 MiB", "1.50 KiB"
std::string size_text(std::size_t bytes);
/// "52.1 us"
std::string time_text(double seconds);
/// "18.2 GB/s", in powers of 1000
std::string rate_text(std::size_t bytes, double seconds);
/// Three significant digits, and never an exponent.
std::string number_text(double value);

}  // namespace cli
