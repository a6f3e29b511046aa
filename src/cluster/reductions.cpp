#include "cluster/reductions.hpp"

#include <bit>
#include <complex>
#include <cstring>

#include "base/failure.hpp"

namespace mfy {
namespace {

/// As DLPack numbers them.
enum TypeCode : std::uint8_t { signed_integer = 0, unsigned_integer = 1, real = 2, complex = 5 };

template <class T>
T reduced(T low, T high, Reduction reduction) {
  if constexpr (std::is_arithmetic_v<T>) {
    if (reduction == Reduction::minimum) return high < low ? high : low;
    if (reduction == Reduction::maximum) return high > low ? high : low;
  }
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  const auto a = static_cast<Wrapping>(low);   // NOLINT(bugprone-signed-char-misuse): it is a number
  const auto b = static_cast<Wrapping>(high);  // NOLINT(bugprone-signed-char-misuse)
  return static_cast<T>(reduction == Reduction::sum ? a + b : a * b);
}

/// As the one of `Types` that has so many bits.
template <class... Types>
void reduce_as(std::byte* low, const std::byte* high, Size bytes, Size bits, Reduction reduction) {
  const auto as = [&]<class T>(T a, T b) {
    for (Size at = 0; 8 * sizeof(T) == bits && at + sizeof(T) <= bytes; at += sizeof(T)) {
      std::memcpy(&a, low + at, sizeof a);
      std::memcpy(&b, high + at, sizeof b);
      a = reduced(a, b, reduction);
      std::memcpy(low + at, &a, sizeof a);
    }
  };
  (as(Types{}, Types{}), ...);
}

}  // namespace

void check_reducible(DType type, Reduction reduction) {
  const bool is_integer = type.code == signed_integer || type.code == unsigned_integer;
  const bool is_known = (is_integer && type.bits >= 8 && type.bits <= 64 && std::has_single_bit(type.bits)) ||
                        (type.code == real && (type.bits == 32 || type.bits == 64)) ||
                        (type.code == complex && (type.bits == 64 || type.bits == 128));
  if (!is_known || type.lanes != 1) {
    fail(Code::unsupported,
         "an all-reduce takes integers of 8 to 64 bits, float32, float64, complex64 and complex128, ", "not ", type);
  }
  if (type.code == complex && reduction != Reduction::sum && reduction != Reduction::product) {
    fail(Code::unsupported, "complex numbers have no minimum or maximum");
  }
}

void reduce(std::byte* low, const std::byte* high, Size bytes, DType type, Reduction reduction) {
  const auto function = type.code == real      ? reduce_as<float, double>
                        : type.code == complex ? reduce_as<std::complex<float>, std::complex<double>>
                        : type.code == signed_integer
                            ? reduce_as<std::int8_t, std::int16_t, std::int32_t, std::int64_t>
                            : reduce_as<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>;
  function(low, high, bytes, type.bits, reduction);
}

Size alignment_for_reducing(DType type) { return type.bits / (type.code == complex ? 16U : 8U); }

}  // namespace mfy
