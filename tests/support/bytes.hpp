// Test data, and assertions on bytes and on errors.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <memferry/memferry.hpp>

namespace mf = memferry;

using Byte = std::uint8_t;
using Bytes = std::vector<Byte>;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;
inline constexpr std::size_t gib = 1024 * mib;
inline constexpr std::size_t page = 4096;

/// The same bytes for the same seed.
void randomise(std::span<Byte> bytes, std::uint64_t seed);
Bytes random_bytes(std::size_t count, std::uint64_t seed = 1);

/// Each names the first byte that differs.
testing::AssertionResult same_bytes(std::span<const Byte> actual, std::span<const Byte> expected);
testing::AssertionResult all_bytes_are(std::span<const Byte> actual, Byte expected);

/// Whether `call` throws mf::Error with this code, and with each of `words` in its message.
testing::AssertionResult fails_with(mf::ErrorCode code, const std::function<void()>& call,
                                    std::initializer_list<std::string_view> words = {});

/// EXPECT_FAILS(overlap, stream.copy(a, b), "words", "in the message")
#define EXPECT_FAILS(code, call, ...) \
  EXPECT_TRUE(fails_with(mf::ErrorCode::code, [&] { static_cast<void>(call); }, {__VA_ARGS__}))

template <class T>
std::vector<std::remove_const_t<T>> download(const mf::Stream& stream, const mf::Buffer<T>& buffer) {
  std::vector<std::remove_const_t<T>> elements(buffer.size());
  stream.copy(buffer, elements);
  return elements;
}

/// Zeroed, page-aligned memory in a mapping of its own.
class MappedPages {
 public:
  explicit MappedPages(std::size_t bytes);
  MappedPages(const MappedPages&) = delete;
  MappedPages& operator=(const MappedPages&) = delete;
  ~MappedPages() { munmap(all_.data(), all_.size()); }

  Byte* data() const { return all_.data(); }
  std::span<Byte> span(std::size_t offset = 0, std::size_t count = std::dynamic_extent) const {
    return all_.subspan(offset, count);
  }

 private:
  std::span<Byte> all_;
};
