#include "base/cpu/avx2_planes.hpp"

#if defined(__x86_64__)

#include <immintrin.h>

#include <algorithm>
#include <array>

namespace mfy {
namespace {

using Index = std::int64_t;

// AVX2 shuffles cheaply only within the two halves of a vector.
constexpr Index half_bytes = sizeof(__m128i);
constexpr Index vector_bytes = sizeof(__m256i);
constexpr Index line_bytes = cache_line;
constexpr Index tile_vectors = streamed_tile_width / vector_bytes;
// A tile reads more rows side by side than the processor's own prefetcher follows.
constexpr Index prefetch_distance = 2 * line_bytes;

[[gnu::target("avx2")]] __m256i load_halves(const std::byte* from, Index apart) {
  return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(from + apart), reinterpret_cast<const __m128i*>(from));
}

/// Takes elements of `a` and `b` in turns, in each half.
template <Index size>
[[gnu::target("avx2")]] void zip(__m256i* two, __m256i a, __m256i b) {
  if constexpr (size == 1) {
    two[0] = _mm256_unpacklo_epi8(a, b);
    two[1] = _mm256_unpackhi_epi8(a, b);
  } else if constexpr (size == 2) {
    two[0] = _mm256_unpacklo_epi16(a, b);
    two[1] = _mm256_unpackhi_epi16(a, b);
  } else if constexpr (size == 4) {
    two[0] = _mm256_unpacklo_epi32(a, b);
    two[1] = _mm256_unpackhi_epi32(a, b);
  } else {
    two[0] = _mm256_unpacklo_epi64(a, b);
    two[1] = _mm256_unpackhi_epi64(a, b);
  }
}

/// Turns two squares of half a vector each way, which lie side by side in the tile.
template <Index size>
[[gnu::target("avx2")]] void turn_squares(__m256i* in_tile, const std::byte* from, Index from_column) {
  constexpr Index n = half_bytes / size;
  __m256i rows[n];
#pragma GCC unroll 16
  for (Index i = 0; i < n; ++i) {
    rows[i] = load_halves(from + i * from_column, n * from_column);
  }
  // Each round rotates the bits of an element's index by one, so log2(n) rounds swap row and column.
#pragma GCC unroll 4
  for (Index done = 1; done < n; done *= 2) {
    __m256i zipped[n];
#pragma GCC unroll 8
    for (Index i = 0; i < n / 2; ++i) zip<size>(&zipped[2 * i], rows[i], rows[i + n / 2]);
#pragma GCC unroll 16
    for (Index i = 0; i < n; ++i) rows[i] = zipped[i];
  }
#pragma GCC unroll 16
  for (Index i = 0; i < n; ++i) in_tile[i * tile_vectors] = rows[i];
}

/// One line of each source row, to `vectors` of each destination row. The tile stays in the first-level cache, so that
/// a line is used up before rows that lie a power of two apart evict it, and a row is streamed in one go.
template <Index size>
[[gnu::target("avx2")]] void stream_tile(std::byte* to, const std::byte* from, const Plane& plane, Index vectors) {
  constexpr Index rows = line_bytes / size;
  constexpr Index columns_in_vector = vector_bytes / size;
  __m256i tile[rows * tile_vectors];
  for (Index vector = 0; vector < vectors; ++vector) {
    const std::byte* const lines = from + vector * columns_in_vector * plane.from_column;
    for (Index i = 0; i < columns_in_vector; ++i) {
      __builtin_prefetch(lines + i * plane.from_column + prefetch_distance, 0, 1);
    }
    for (Index at = 0; at < line_bytes; at += half_bytes) {
      turn_squares<size>(&tile[at / size * tile_vectors + vector], lines + at, plane.from_column);
    }
  }
  for (Index row = 0; row < rows; ++row) {
    auto* const target = reinterpret_cast<__m256i*>(to + row * plane.to_row);
    for (Index vector = 0; vector < vectors; ++vector) {
      _mm256_stream_si256(target + vector, tile[row * tile_vectors + vector]);
    }
  }
}

template <Index size>
[[gnu::flatten, gnu::target("avx2")]] Corner stream_corner(std::byte* to, const std::byte* from, const Plane plane) {
  constexpr Index in_line = line_bytes / size;
  constexpr Index strip = streamed_tile_width / size;
  const Corner corner{round_down(plane.rows, in_line), round_down(plane.columns, in_line)};
  const auto [rows, columns] = std::pair(static_cast<Index>(corner.rows), static_cast<Index>(corner.columns));
  if (rows == 0 || columns == 0) return {};
  for (Index column = 0; column < columns; column += strip) {
    const Index vectors = std::min(strip, columns - column) * size / vector_bytes;
    for (Index row = 0; row < rows; row += in_line) {
      stream_tile<size>(to + row * plane.to_row + column * size, from + row * size + column * plane.from_column, plane,
                        vectors);
    }
  }
  _mm_sfence();
  return corner;
}

/// The vector with `value(i)` as byte i of each half.
template <class Value>
[[gnu::target("avx2")]] __m256i in_each_half(Value value) {
  std::array<std::uint8_t, vector_bytes> bytes{};
  for (Size i = 0; i < bytes.size(); ++i)
    bytes[i] = static_cast<std::uint8_t>(value(static_cast<Index>(i) % half_bytes));
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes.data()));
}

/// Sixteen pixels fill three halves, and a channel has each of the 16 places in just one of them. So two blends collect
/// its bytes, and one shuffle puts them in order.
[[gnu::flatten, gnu::target("avx2")]] void split_pixels(std::byte* to, Index to_row, const std::byte* from,
                                                        Index pixels) {
  __m256i every_third[3];
  __m256i order[3];
  for (Index k = 0; k < 3; ++k) {
    every_third[k] = in_each_half([k](Index i) { return i % 3 == k ? 0xFF : 0; });
    order[k] = in_each_half([k](Index i) { return (3 * i + k) % half_bytes; });
  }
  for (Index pixel = 0; pixel < pixels; pixel += vector_bytes) {
    const std::byte* const at = from + 3 * pixel;
    const __m256i first = load_halves(at, 3 * half_bytes);
    const __m256i second = load_halves(at + half_bytes, 3 * half_bytes);
    const __m256i third = load_halves(at + 2 * half_bytes, 3 * half_bytes);
#pragma GCC unroll 3
    for (Index k = 0; k < 3; ++k) {
      const __m256i of_two = _mm256_blendv_epi8(first, second, every_third[(k + 2) % 3]);
      const __m256i channel = _mm256_blendv_epi8(of_two, third, every_third[(k + 1) % 3]);
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + k * to_row + pixel), _mm256_shuffle_epi8(channel, order[k]));
    }
  }
}

}  // namespace

Corner split_rgb(std::byte* to, const std::byte* from, const Plane& plane) {
  if (plane.run != 1 || plane.rows != 3 || plane.from_row != 1 || plane.from_column != 3 || plane.to_column != 1)
    return {};
  const Size pixels = round_down(plane.columns, vector_bytes);
  split_pixels(to, plane.to_row, from, static_cast<Index>(pixels));
  return {plane.rows, pixels};
}

Corner stream_tiles(std::byte* to, const std::byte* from, const Plane& plane) {
  const auto run = static_cast<Index>(plane.run);
  const bool is_aligned = (address_of(to) | magnitude(plane.to_row)) % cache_line == 0;
  if (!plane.streams || plane.to_column != run || plane.from_row != run || !is_aligned) return {};
  switch (run) {
    case 1: return stream_corner<1>(to, from, plane);
    case 2: return stream_corner<2>(to, from, plane);
    case 4: return stream_corner<4>(to, from, plane);
    case 8: return stream_corner<8>(to, from, plane);
    default: return {};
  }
}

}  // namespace mfy

#endif
