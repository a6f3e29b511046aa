// Sizes, and arithmetic on them that cannot wrap unnoticed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

namespace mfy {

using Size = std::uint64_t;
static_assert(sizeof(void*) == sizeof(Size), "memferry needs a 64-bit target");

inline constexpr Size kib = 1024;
inline constexpr Size mib = 1024 * kib;
inline constexpr Size gib = 1024 * mib;
inline constexpr Size cache_line = 64;
inline constexpr Size unlimited = std::numeric_limits<Size>::max();

constexpr std::optional<Size> checked_add(Size a, Size b) {
  Size sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? std::nullopt : std::optional(sum);
}

constexpr std::optional<Size> checked_multiply(Size a, Size b) {
  Size product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::nullopt : std::optional(product);
}

/// Whether [offset, offset + count) lies inside [0, total).
constexpr bool fits(Size offset, Size count, Size total) { return offset <= total && count <= total - offset; }

constexpr bool overlaps(Size a, Size a_count, Size b, Size b_count) {
  return a < b ? b - a < a_count && b_count != 0 : a - b < b_count && a_count != 0;
}

/// `step` is a power of two. The caller has bounded `value`, so that the result fits.
constexpr Size round_up(Size value, Size step) { return (value + step - 1) & ~(step - 1); }
constexpr Size round_down(Size value, Size step) { return value & ~(step - 1); }
constexpr Size divide_up(Size value, Size divisor) { return value / divisor + (value % divisor != 0 ? 1 : 0); }

constexpr Size magnitude(std::int64_t value) {
  return value < 0 ? 0 - static_cast<Size>(value) : static_cast<Size>(value);
}

/// The largest power of two that divides `value`, which is not zero.
constexpr Size alignment_of(Size value) { return value & (~value + 1); }

inline Size address_of(const void* pointer) { return reinterpret_cast<Size>(pointer); }
inline std::byte* pointer_at(Size address) { return reinterpret_cast<std::byte*>(address); }

/// The addresses [begin, end).
struct Range {
  Size begin = 0;
  Size end = 0;

  static Range of(const void* data, Size bytes) { return {address_of(data), address_of(data) + bytes}; }
  constexpr Size size() const { return end - begin; }
  std::byte* data() const { return pointer_at(begin); }
  constexpr bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
  constexpr bool touches(Range other) const { return overlaps(begin, size(), other.begin, other.size()); }
  friend constexpr bool operator==(Range, Range) = default;
};

}  // namespace mfy
