// Random test data, and finding where two runs of bytes part.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace cli {

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

/// The part of the endless sequence for `seed` that starts at `position`.
void randomise(Bytes bytes, std::uint64_t seed, std::size_t position = 0);

/// The two have one size.
std::optional<std::size_t> first_difference(ConstBytes actual, ConstBytes expected);
/// Against what randomise gives, without a second copy of it in memory.
std::optional<std::size_t> first_difference(ConstBytes actual, std::uint64_t seed);

}  // namespace cli
