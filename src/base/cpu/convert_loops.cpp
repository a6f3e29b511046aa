// Every conversion goes through float32, which holds all the narrower types exactly. A float64 on its way to 16 bits is
// cut short there and marked in its last bit if anything was lost. Then the second rounding gives what one would.
//
// The arithmetic is written once, in the compiler's vector types, and inlined into a function for each instruction set.
// So vectors pass only by reference, and a comparison is a subtraction whose sign is spread over the lane.
#include "base/cpu/convert_loops.hpp"

#include <cstring>
#include <utility>

#include "base/cpu/copy_loops.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace mfy {
namespace {

template <class Lane, Size lanes>
using Vector [[gnu::vector_size(lanes * sizeof(Lane))]] = Lane;

constexpr std::int32_t float_magnitude = 0x7FFFFFFF;
constexpr std::int32_t float_infinity = 0x7F800000;

template <class To, class From>
void copy_bits_of(To& to, const From& from) {
  static_assert(sizeof to == sizeof from);
  std::memcpy(&to, &from, sizeof to);
}

/// An instruction set: its vectors hold the bits of so many floats.
struct PortableLanes {
  static constexpr Size lanes = 4;
  using Floats = Vector<float, lanes>;
  using Words = Vector<std::int32_t, lanes>;
  using Halves = Vector<std::uint16_t, lanes>;

  static void load_float16(Words& floats, const std::byte* from) {
    Halves given;
    std::memcpy(&given, from, sizeof given);
    const Words halves = __builtin_convertvector(given, Words);
    const Words magnitude = halves & 0x7FFF;
    const Words is_subnormal = (magnitude - 0x400) >> 31;
    const Words is_not_finite = (0x7BFF - magnitude) >> 31;
    Words subnormal;
    copy_bits_of(subnormal, __builtin_convertvector(magnitude, Floats) * 0x1p-24F);
    const Words normal = (magnitude << 13) + ((127 - 15) << 23);
    floats = (subnormal & is_subnormal) | (normal & ~is_subnormal) | (is_not_finite & float_infinity) |
             (-(halves >> 15) & ~float_magnitude);
  }

  static void store_float16(std::byte* to, const Words& floats) {
    constexpr std::int32_t least_normal = (127 - 14) << 23;
    constexpr std::int32_t too_large = (127 + 16) << 23;
    const Words magnitude = floats & float_magnitude;
    const Words is_subnormal = (magnitude - least_normal) >> 31;
    const Words is_in_range = (magnitude - too_large) >> 31;
    const Words is_nan = (float_infinity - magnitude) >> 31;
    // Beside 0.5 a float has steps of 2^-24, as a subnormal float16 has. So this addition rounds it.
    Floats small;
    Words subnormal;
    copy_bits_of(small, magnitude);
    copy_bits_of(subnormal, small + 0.5F);
    const Words normal = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    const Words finite = (subnormal & 0x7FF & is_subnormal) | (normal & ~is_subnormal);
    const Words beyond = 0x7C00 | (is_nan & (0x200 | (magnitude >> 13 & 0x3FF)));
    const Words all = (finite & is_in_range) | (beyond & ~is_in_range) | (floats >> 16 & 0x8000);
    const Halves halves = __builtin_convertvector(all, Halves);
    std::memcpy(to, &halves, sizeof halves);
  }

  static void stream_line(std::byte* to, const std::byte* from) { std::memcpy(to, from, cache_line); }
};

#if defined(__x86_64__)

struct Avx2Lanes {
  static constexpr Size lanes = 8;
  using Words = Vector<std::int32_t, lanes>;

  [[gnu::target("avx2,f16c")]] static void load_float16(Words& floats, const std::byte* from) {
    copy_bits_of(floats, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
  }
  [[gnu::target("avx2,f16c")]] static void store_float16(std::byte* to, const Words& floats) {
    const __m256 given = _mm256_loadu_ps(reinterpret_cast<const float*>(&floats));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(given, _MM_FROUND_TO_NEAREST_INT));
  }
  /// In half the instructions that the compiler finds, since AVX2 has none that narrows.
  [[gnu::target("avx2,f16c")]] static void store_bfloat16(std::byte* to, const Words& floats) {
    Vector<std::uint32_t, lanes> bits;
    Vector<float, lanes> given;
    copy_bits_of(bits, floats);
    copy_bits_of(given, floats);
    __m256i rounded;
    copy_bits_of(rounded, given == given ? bits + 0x7FFF + (bits >> 16 & 1)
                                         : bits | 0x400000);  // NOLINT(misc-redundant-expression): a NaN differs
    const __m256i high_halves = _mm256_shuffle_epi8(rounded, _mm256_set1_epi64x(0x0F0E0B0A07060302));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                     _mm256_castsi256_si128(_mm256_permute4x64_epi64(high_halves, 0b1000)));
  }
  [[gnu::target("avx2,f16c")]] static void stream_line(std::byte* to, const std::byte* from) {
    const auto* const in = reinterpret_cast<const __m256i*>(from);
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to), _mm256_load_si256(in));
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to) + 1, _mm256_load_si256(in + 1));
  }
};

/// GCC 12 warns of the unmasked forms, which start from an undefined vector.
struct Avx512Lanes {
  static constexpr Size lanes = 16;
  static constexpr __mmask16 all = 0xFFFF;
  using Words = Vector<std::int32_t, lanes>;

  [[gnu::target("avx512f")]] static void load_float16(Words& floats, const std::byte* from) {
    copy_bits_of(floats, _mm512_maskz_cvtph_ps(all, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))));
  }
  [[gnu::target("avx512f")]] static void store_float16(std::byte* to, const Words& floats) {
    const __m256i halves = _mm512_maskz_cvtps_ph(all, _mm512_loadu_ps(&floats), _MM_FROUND_TO_NEAREST_INT);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), halves);
  }
  [[gnu::target("avx512f")]] static void stream_line(std::byte* to, const std::byte* from) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to), _mm512_load_si512(from));
  }
};

#elif defined(__aarch64__)

/// Two of NEON's vectors, whose halves of 16 bits fill one.
struct NeonLanes {
  static constexpr Size lanes = 8;
  using Words = Vector<std::int32_t, lanes>;

  static void load_float16(Words& floats, const std::byte* from) {
    float16x8_t halves;
    std::memcpy(&halves, from, sizeof halves);
    copy_bits_of(floats, float32x4x2_t{{vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)}});
  }
  static void store_float16(std::byte* to, const Words& floats) {
    float32x4x2_t given;
    copy_bits_of(given, floats);
    const float16x8_t halves = vcvt_high_f16_f32(vcvt_f16_f32(given.val[0]), given.val[1]);
    std::memcpy(to, &halves, sizeof halves);
  }
  static void stream_line(std::byte* to, const std::byte* from) { stream_line_with_neon(to, from); }
};

#endif

template <class Isa, Number from_number, Number to_number>
class Converter {
 public:
  static void convert(std::byte* to, const std::byte* from, Size count, bool streams) {
    Size at = 0;
    if (streams && address_of(to) % to_width == 0 && count > 2 * block) {
      at = (0 - address_of(to)) % cache_line / to_width;
      convert_cached(to, from, at);
      for (; count - at >= block; at += block) {
        alignas(cache_line) std::array<std::byte, block * to_width> lines;
        for (Size i = 0; i < block * from_width; i += cache_line)
          __builtin_prefetch(pointer_at(address_of(from) + at * from_width + read_ahead + i));
        for (Size i = 0; i < block; i += lanes) convert_vector(&lines[i * to_width], from + (at + i) * from_width);
        for (Size i = 0; i < lines.size(); i += cache_line) Isa::stream_line(to + at * to_width + i, &lines[i]);
      }
      end_streaming();
    }
    convert_cached(to + at * to_width, from + at * from_width, count - at);
  }

 private:
  static constexpr Size lanes = Isa::lanes;
  static constexpr Size from_width = width_of(from_number);
  static constexpr Size to_width = width_of(to_number);
  // Whole lines of any type, and so many that the first has left the store buffer before it is read again.
  static constexpr Size block = 4 * cache_line / to_width;
  static constexpr Size read_ahead = 2 * kib;  // which carries the loads over the time of the stores
  using Words = Vector<std::int32_t, lanes>;
  using Unsigned = Vector<std::uint32_t, lanes>;
  using Floats = Vector<float, lanes>;
  using Doubles = Vector<double, lanes>;
  using Halves = Vector<std::uint16_t, lanes>;

  static void convert_cached(std::byte* to, const std::byte* from, Size count) {
    const Size whole = count - count % lanes;
    for (Size at = 0; at < whole; at += lanes) convert_vector(to + at * to_width, from + at * from_width);
    if (whole == count) return;
    std::array<std::byte, lanes * from_width> given{};
    std::array<std::byte, lanes * to_width> made;
    std::memcpy(given.data(), from + whole * from_width, (count - whole) * from_width);
    convert_vector(made.data(), given.data());
    std::memcpy(to + whole * to_width, made.data(), (count - whole) * to_width);
  }

  static void convert_vector(std::byte* to, const std::byte* from) {
    Words floats;
    load(floats, from);
    store(to, floats);
  }

  static void load(Words& floats, const std::byte* from) {
    if constexpr (from_number == Number::float64) {
      Doubles given;
      std::memcpy(&given, from, sizeof given);
      const Floats nearest = __builtin_convertvector(given, Floats);
      copy_bits_of(floats, nearest);
      if constexpr (to_number != Number::float32) round_to_odd(floats, nearest, given);
    } else if constexpr (from_number == Number::float32) {
      std::memcpy(&floats, from, sizeof floats);
    } else if constexpr (from_number == Number::float16) {
      Isa::load_float16(floats, from);
    } else if constexpr (from_number == Number::bfloat16) {
      Halves given;
      std::memcpy(&given, from, sizeof given);
      copy_bits_of(floats, __builtin_convertvector(given, Unsigned) << 16);
    } else {
      Vector<std::uint8_t, lanes> given;
      std::memcpy(&given, from, sizeof given);
      const Words widened = __builtin_convertvector(__builtin_convertvector(given, Halves), Words);
      copy_bits_of(floats, __builtin_convertvector(widened, Floats));
    }
  }

  static void round_to_odd(Words& floats, const Floats& nearest, const Doubles& exact) {
    using Long = Vector<std::uint64_t, lanes>;
    constexpr std::uint64_t magnitude = ~std::uint64_t{0} >> 1;
    Long rounded;
    Long given;
    copy_bits_of(rounded, __builtin_convertvector(nearest, Doubles));
    copy_bits_of(given, exact);
    const Long lost = (given & magnitude) - (rounded & magnitude);
    const Words is_number = ~((float_infinity - (floats & float_magnitude)) >> 31);
    const Words went_up = __builtin_convertvector(lost >> 63, Words) & is_number;
    floats = (floats - went_up) | __builtin_convertvector((lost | -lost) >> 63, Words);
  }

  static void store(std::byte* to, const Words& floats) {
    if constexpr (to_number == Number::float64) {
      Floats given;
      copy_bits_of(given, floats);
      const Doubles made = __builtin_convertvector(given, Doubles);
      std::memcpy(to, &made, sizeof made);
    } else if constexpr (to_number == Number::float32) {
      std::memcpy(to, &floats, sizeof floats);
    } else if constexpr (to_number == Number::float16) {
      Isa::store_float16(to, floats);
    } else if constexpr (requires { Isa::store_bfloat16(to, floats); }) {
      Isa::store_bfloat16(to, floats);
    } else {
      Unsigned bits;
      Unsigned is_nan;
      copy_bits_of(bits, floats);
      copy_bits_of(is_nan, (float_infinity - (floats & float_magnitude)) >> 31);
      const Unsigned rounded = (bits + ((0x7FFF + (bits >> 16 & 1)) & ~is_nan)) | (is_nan & 0x400000);
      const Halves made = __builtin_convertvector(rounded >> 16, Halves);
      std::memcpy(to, &made, sizeof made);
    }
  }
};

template <Number from_number, Number to_number>
struct PortableConversion {
  [[gnu::flatten]] static void run(std::byte* to, const std::byte* from, Size count, bool /*streams*/) {
    Converter<PortableLanes, from_number, to_number>::convert(to, from, count, false);
  }
};

#if defined(__x86_64__)

template <Number from_number, Number to_number>
struct Avx2Conversion {
  [[gnu::target("avx2,f16c"), gnu::flatten]] static void run(std::byte* to, const std::byte* from, Size count,
                                                             bool streams) {
    Converter<Avx2Lanes, from_number, to_number>::convert(to, from, count, streams);
  }
};

template <Number from_number, Number to_number>
struct Avx512Conversion {
  [[gnu::target("avx512f"), gnu::flatten]] static void run(std::byte* to, const std::byte* from, Size count,
                                                           bool streams) {
    Converter<Avx512Lanes, from_number, to_number>::convert(to, from, count, streams);
  }
};

#elif defined(__aarch64__)

template <Number from_number, Number to_number>
struct NeonConversion {
  [[gnu::flatten]] static void run(std::byte* to, const std::byte* from, Size count, bool streams) {
    Converter<NeonLanes, from_number, to_number>::convert(to, from, count, streams);
  }
};

#endif

template <template <Number, Number> class Loop, Size from, Size to>
constexpr ConvertFunction function_between() {
  if constexpr (from == to) {
    return nullptr;
  } else {
    return Loop<static_cast<Number>(from), static_cast<Number>(to)>::run;
  }
}

template <template <Number, Number> class Loop>
ConvertFunction function_of(Conversion conversion) {
  static constexpr auto table = []<Size... i>(std::index_sequence<i...>) {
    return std::array{function_between<Loop, i / float_count, i % float_count>()...};
  }(std::make_index_sequence<number_count * float_count>());
  const auto [from, to] = conversion.number;
  return table[static_cast<Size>(from) * float_count + static_cast<Size>(to)];
}

}  // namespace

std::span<const ConvertLoop> convert_loops() {
#if defined(__x86_64__)
  static constexpr std::array<ConvertLoop, 3> loops{{{"avx512", function_of<Avx512Conversion>},
                                                     {"avx2", function_of<Avx2Conversion>},
                                                     {"portable", function_of<PortableConversion>}}};
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c");
  return std::span(loops).subspan(!has_avx2 ? 2 : __builtin_cpu_supports("avx512f") ? 0 : 1);
#elif defined(__aarch64__)
  static constexpr std::array<ConvertLoop, 2> loops{
      {{"neon", function_of<NeonConversion>}, {"portable", function_of<PortableConversion>}}};
  return loops;
#else
  static constexpr std::array<ConvertLoop, 1> loops{{{"portable", function_of<PortableConversion>}}};
  return loops;
#endif
}

}  // namespace mfy
