/* The two kernels that rearrange bytes on a device, and convert numbers. This one text is OpenCL C, CUDA, HIP and, for
 * the tests' driver doubles, plain C++. Each work item runs a `*_item` function with its index. */
#ifndef MEMFERRY_REARRANGE_H
#define MEMFERRY_REARRANGE_H

#if defined(__CUDACC__) || defined(__HIP__)
#define MFY_CUDA_DIALECT
#endif

#if defined(__OPENCL_VERSION__)
#define MFY_FUNCTION static inline
#define MFY_GLOBAL __global
typedef ulong mfy_u64;
#else
#define MFY_GLOBAL
typedef unsigned long long mfy_u64;
#if defined(MFY_CUDA_DIALECT)
#define MFY_FUNCTION static __device__ __forceinline__
#else
#define MFY_FUNCTION static inline
#endif
#endif

#if defined(MFY_CUDA_DIALECT)
typedef uint4 mfy_u128;
#else
typedef struct {
  mfy_u64 low, high;
} mfy_u128;
#endif

/* Every access to memory goes through these two, so that a host can stand in for the device. */
#ifndef MFY_LOAD
#define MFY_LOAD(type, at) (*(MFY_GLOBAL const type*)(at))
#define MFY_STORE(type, at, value) (*(MFY_GLOBAL type*)(at) = (value))
#endif

#define MFY_KERNEL_AXES 5

/* The bits of a number's exponent and fraction. One with no exponent is an unsigned integer. */
typedef struct {
  int exponent, fraction;
} mfy_number_format;

/* A strided copy in units of 1, 2, 4, 8 or 16 bytes. Axes are innermost first, and negative strides wrap. */
typedef struct {
  mfy_u64 from_offset, to_offset;
  mfy_u64 from_stride[MFY_KERNEL_AXES], to_stride[MFY_KERNEL_AXES];
  unsigned count[MFY_KERNEL_AXES];
  unsigned rank, unit, items;
  mfy_number_format from_format, to_format; /* if they are set, an item is one number in place of a unit */
} mfy_strided_job;

/* A table of pieces, each three mfy_u64: the offsets on both sides, and the size. 2^lane_bits items share a piece. */
typedef struct {
  mfy_u64 table_offset, from_offset, to_offset;
  unsigned pieces, lane_bits;
  unsigned from_skew, to_skew; /* how far each buffer's start lies from a multiple of 16 */
  /* If they are set, the table counts as if both sides had the narrower type. */
  mfy_number_format from_format, to_format;
} mfy_pieces_job;

MFY_FUNCTION void mfy_move_unit(MFY_GLOBAL unsigned char* to, MFY_GLOBAL const unsigned char* from, unsigned unit) {
  if (unit == 16) {
    MFY_STORE(mfy_u128, to, MFY_LOAD(mfy_u128, from));
  } else if (unit == 8) {
    MFY_STORE(mfy_u64, to, MFY_LOAD(mfy_u64, from));
  } else if (unit == 4) {
    MFY_STORE(unsigned, to, MFY_LOAD(unsigned, from));
  } else if (unit == 2) {
    MFY_STORE(unsigned short, to, MFY_LOAD(unsigned short, from));
  } else {
    MFY_STORE(unsigned char, to, MFY_LOAD(unsigned char, from));
  }
}

/* Rounds to nearest even. In integers alone, since a device may lack float64, or flush small numbers to zero. */
MFY_FUNCTION mfy_u64 mfy_converted(mfy_u64 bits, mfy_number_format from, mfy_number_format to) {
  const mfy_u64 one = 1;
  const mfy_u64 sign = bits >> (from.exponent + from.fraction) << (to.exponent + to.fraction);
  const mfy_u64 infinity = ((one << to.exponent) - 1) << to.fraction;
  const int all_ones = (1 << from.exponent) - 1;
  const int field = (int)(bits >> from.fraction) & all_ones;
  /* The magnitude is digits * 2^(power - 62). */
  mfy_u64 digits = (bits & ((one << from.fraction) - 1)) << (62 - from.fraction);
  int power = from.exponent == 0 ? from.fraction : (field == 0 ? 1 : field) - all_ones / 2;
  if (field != 0 && field == all_ones) {
    return sign | infinity | (digits == 0 ? 0 : (digits | one << 61) >> (62 - to.fraction));
  }
  if (field != 0) digits |= one << 62;
  if (digits == 0) return sign;
  for (; digits >> 62 == 0; digits <<= 1) --power;

  const int bias = (1 << (to.exponent - 1)) - 1;
  if (power > bias) return sign | infinity;
  const int below_normal = power + bias < 1 ? 1 - power - bias : 0;
  const int dropped = 62 - to.fraction + below_normal;
  if (dropped > 63) return sign;
  const mfy_u64 rounded = (digits + (one << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;
  /* The leading digit adds one to the exponent, and so does a carry out of the fraction. */
  return sign | (((mfy_u64)(power + bias + below_normal - 1) << to.fraction) + rounded);
}

/* In bytes, with the sign's bit if it has one. */
MFY_FUNCTION unsigned mfy_width_of(mfy_number_format format) {
  return (unsigned)(format.exponent + format.fraction + 1) / 8;
}

MFY_FUNCTION void mfy_convert_number(MFY_GLOBAL unsigned char* to, MFY_GLOBAL const unsigned char* from,
                                     mfy_number_format from_format, mfy_number_format to_format) {
  const unsigned from_width = mfy_width_of(from_format);
  const unsigned to_width = mfy_width_of(to_format);
  const mfy_u64 given = from_width == 8   ? MFY_LOAD(mfy_u64, from)
                        : from_width == 4 ? MFY_LOAD(unsigned, from)
                        : from_width == 2 ? MFY_LOAD(unsigned short, from)
                                          : MFY_LOAD(unsigned char, from);
  const mfy_u64 made = mfy_converted(given, from_format, to_format);
  if (to_width == 8) {
    MFY_STORE(mfy_u64, to, made);
  } else if (to_width == 4) {
    MFY_STORE(unsigned, to, (unsigned)made);
  } else {
    MFY_STORE(unsigned short, to, (unsigned short)made);
  }
}

MFY_FUNCTION void mfy_strided_item(unsigned item, MFY_GLOBAL const unsigned char* from, MFY_GLOBAL unsigned char* to,
                                   const mfy_strided_job* job) {
  if (item >= job->items) return;
  mfy_u64 from_at = job->from_offset;
  mfy_u64 to_at = job->to_offset;
  for (unsigned axis = 0; axis < MFY_KERNEL_AXES; ++axis) { /* a constant count, so that it is unrolled */
    if (axis >= job->rank) break;
    const unsigned index = item % job->count[axis];
    item /= job->count[axis];
    from_at += index * job->from_stride[axis];
    to_at += index * job->to_stride[axis];
  }
  if (job->to_format.fraction != 0) {
    mfy_convert_number(to + to_at, from + from_at, job->from_format, job->to_format);
  } else {
    mfy_move_unit(to + to_at, from + from_at, job->unit);
  }
}

MFY_FUNCTION void mfy_pieces_item(unsigned item, MFY_GLOBAL const unsigned char* table,
                                  MFY_GLOBAL const unsigned char* from, MFY_GLOBAL unsigned char* to,
                                  const mfy_pieces_job* job) {
  const mfy_u64 piece = item >> job->lane_bits;
  if (piece >= job->pieces) return;
  MFY_GLOBAL const unsigned char* const entry = table + job->table_offset + 24 * piece;
  const unsigned bytes = (unsigned)MFY_LOAD(mfy_u64, entry + 16);
  const unsigned lanes = 1U << job->lane_bits;
  if (job->to_format.fraction != 0) {
    const unsigned from_width = mfy_width_of(job->from_format);
    const unsigned to_width = mfy_width_of(job->to_format);
    const unsigned narrow = from_width < to_width ? from_width : to_width;
    from += job->from_offset + MFY_LOAD(mfy_u64, entry) * (from_width / narrow);
    to += job->to_offset + MFY_LOAD(mfy_u64, entry + 8) * (to_width / narrow);
    for (mfy_u64 i = item & (lanes - 1); i * narrow < bytes; i += lanes) {
      mfy_convert_number(to + i * to_width, from + i * from_width, job->from_format, job->to_format);
    }
    return;
  }
  const mfy_u64 from_at = job->from_offset + MFY_LOAD(mfy_u64, entry);
  const mfy_u64 to_at = job->to_offset + MFY_LOAD(mfy_u64, entry + 8);
  const unsigned all = ((unsigned)from_at + job->from_skew) | ((unsigned)to_at + job->to_skew) | bytes | 16U;
  const unsigned unit = all & (0U - all);
  for (unsigned at = (item & (lanes - 1)) * unit; at < bytes; at += lanes * unit) {
    mfy_move_unit(to + to_at + at, from + from_at + at, unit);
  }
}

#if defined(__OPENCL_VERSION__)
#define MFY_KERNEL __kernel
#define MFY_ITEM ((unsigned)get_global_id(0))
#elif defined(MFY_CUDA_DIALECT)
#define MFY_KERNEL extern "C" __global__
#define MFY_ITEM (blockIdx.x * blockDim.x + threadIdx.x)
#endif

#ifdef MFY_KERNEL
MFY_KERNEL void mfy_copy_strided(MFY_GLOBAL const unsigned char* from, MFY_GLOBAL unsigned char* to,
                                 const mfy_strided_job job) {
  mfy_strided_item(MFY_ITEM, from, to, &job);
}

MFY_KERNEL void mfy_copy_table(MFY_GLOBAL const unsigned char* table, MFY_GLOBAL const unsigned char* from,
                               MFY_GLOBAL unsigned char* to, const mfy_pieces_job job) {
  mfy_pieces_item(MFY_ITEM, table, from, to, &job);
}
#endif

#endif
