#include "bytes.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "units.hpp"

namespace cli {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);

/// One to one, so no word of a sequence repeats and a misplaced block cannot pass for the right one.
std::uint64_t scramble(std::uint64_t word) {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  word *= golden_ratio;
  word = (word ^ (word >> 32)) * golden_ratio;
  return word ^ (word >> 29);
}

}  // namespace

void randomise(Bytes bytes, std::uint64_t seed, std::size_t position) {
  std::uint64_t index = scramble(seed + 1) + position / word_bytes;
  const auto put_part = [&](std::size_t skip) {
    const std::uint64_t word = scramble(index++);
    const ConstBytes part = std::as_bytes(std::span(&word, 1)).subspan(skip, std::min(word_bytes - skip, bytes.size()));
    std::copy(part.begin(), part.end(), bytes.begin());
    bytes = bytes.subspan(part.size());
  };
  put_part(position % word_bytes);
  for (; bytes.size() >= word_bytes; bytes = bytes.subspan(word_bytes)) {
    const std::uint64_t word = scramble(index++);
    std::memcpy(bytes.data(), &word, word_bytes);
  }
  put_part(0);
}

std::optional<std::size_t> first_difference(ConstBytes actual, ConstBytes expected) {
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return std::nullopt;
  return std::mismatch(actual.begin(), actual.end(), expected.begin()).first - actual.begin();
}

std::optional<std::size_t> first_difference(ConstBytes actual, std::uint64_t seed) {
  std::array<std::byte, 16 * kib> block{};
  for (std::size_t done = 0; done < actual.size(); done += block.size()) {
    const Bytes expected = Bytes(block).first(std::min(block.size(), actual.size() - done));
    randomise(expected, seed, done);
    if (const auto at = first_difference(actual.subspan(done, expected.size()), expected)) return done + *at;
  }
  return std::nullopt;
}

}  // namespace cli
