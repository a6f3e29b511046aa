#include "support/bytes.hpp"

#include <algorithm>

// A sanitizer would check each word of gigabytes.
[[gnu::no_sanitize("address", "thread", "undefined")]] void randomise(std::span<Byte> bytes, std::uint64_t seed) {
  Byte* const data = bytes.data();
  const std::size_t size = bytes.size();
  std::uint64_t state = seed * 0x9E3779B97F4A7C15 + 1;
  for (std::size_t at = 0; at < size; at += sizeof state) {
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    if (size - at >= sizeof state) {
      std::memcpy(data + at, &state, sizeof state);
    } else {
      std::memcpy(data + at, &state, size - at);
    }
  }
}

Bytes random_bytes(std::size_t count, std::uint64_t seed) {
  Bytes bytes(count);
  randomise(bytes, seed);
  return bytes;
}

testing::AssertionResult same_bytes(std::span<const Byte> actual, std::span<const Byte> expected) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " bytes instead of " << expected.size();
  }
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) {
    return testing::AssertionSuccess();
  }
  const auto [got, wanted] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  return testing::AssertionFailure() << "byte " << got - actual.begin() << " of " << actual.size() << " is " << +*got
                                     << " instead of " << +*wanted;
}

testing::AssertionResult all_bytes_are(std::span<const Byte> actual, Byte expected) {
  if (actual.empty() || (actual[0] == expected && same_bytes(actual.subspan(1), actual.first(actual.size() - 1)))) {
    return testing::AssertionSuccess();
  }
  return same_bytes(actual, Bytes(actual.size(), expected));
}

testing::AssertionResult fails_with(mf::ErrorCode code, const std::function<void()>& call,
                                    std::initializer_list<std::string_view> words) {
  try {
    call();
  } catch (const mf::Error& error) {
    if (error.code() != code) return testing::AssertionFailure() << "it threw " << error.code() << ": " << error.what();
    for (const std::string_view word : words) {
      if (std::string_view(error.what()).find(word) == std::string_view::npos) {
        return testing::AssertionFailure() << "'" << word << "' is not in: " << error.what();
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "it did not throw " << code;
}

MappedPages::MappedPages(std::size_t bytes) {
  void* const data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  all_ = {static_cast<Byte*>(data), bytes};
}
