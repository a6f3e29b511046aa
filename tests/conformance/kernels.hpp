// Kernels in all four forms. What they do on the driver doubles is in support/kernel_bodies.cpp.
#pragma once

#include <algorithm>
#include <numeric>

#include "support/fixtures.hpp"

namespace kernels {

using Word = std::uint32_t;
using Words = std::vector<Word>;

struct Box {
  Word width, height, depth;
};

inline constexpr const char* opencl = R"(
__kernel void add_amount(uint n, __global const uint* in, __global uint* out, uint amount) {
  const size_t i = get_global_id(0);
  if (i < n) out[i] = in[i] + amount;
}

typedef struct { uint width, height, depth; } Box;
__kernel void coordinates(Box box, __global uint* out) {
  const uint x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
  out[(z * box.height + y) * box.width + x] = x + 1000 * y + 1000000 * z;
}

__kernel void reverse_groups(__local uint* tile, __global uint* data) {
  tile[get_local_id(0)] = data[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  data[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
})";

inline constexpr const char* hip = R"(
extern "C" __global__ void add_amount(unsigned n, const unsigned* in, unsigned* out, unsigned amount) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = in[i] + amount;
}

struct Box { unsigned width, height, depth; };
extern "C" __global__ void coordinates(Box box, unsigned* out) {
  const unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  const unsigned z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x >= box.width || y >= box.height || z >= box.depth) return;
  out[(z * box.height + y) * box.width + x] = x + 1000 * y + 1000000 * z;
}

extern "C" __global__ void reverse_groups(unsigned* data) {
  extern __shared__ unsigned tile[];
  tile[threadIdx.x] = data[blockIdx.x * blockDim.x + threadIdx.x];
  __syncthreads();
  data[blockIdx.x * blockDim.x + threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
})";

inline constexpr const char* ptx = R"(
.version 7.0
.target sm_50
.address_size 64

.visible .entry add_amount(.param .u32 n, .param .u64 in, .param .u64 out, .param .u32 amount) {
  .reg .pred %outside;
  .reg .u32 %n, %amount, %i, %group, %width, %word;
  .reg .u64 %in, %out;
  ld.param.u32 %n, [n];  ld.param.u64 %in, [in];  ld.param.u64 %out, [out];  ld.param.u32 %amount, [amount];
  mov.u32 %group, %ctaid.x;  mov.u32 %width, %ntid.x;  mov.u32 %i, %tid.x;  mad.lo.u32 %i, %group, %width, %i;
  setp.ge.u32 %outside, %i, %n;
  @%outside ret;
  mad.wide.u32 %in, %i, 4, %in;  ld.u32 %word, [%in];
  add.u32 %word, %word, %amount;
  mad.wide.u32 %out, %i, 4, %out;  st.u32 [%out], %word;
  ret;
}

.visible .entry coordinates(.param .align 4 .b8 box[12], .param .u64 out) {
  .reg .pred %outside;
  .reg .u32 %width, %height, %depth, %x, %y, %z, %group, %size, %i, %word;
  .reg .u64 %out;
  ld.param.u32 %width, [box];  ld.param.u32 %height, [box+4];  ld.param.u32 %depth, [box+8];  ld.param.u64 %out, [out];
  mov.u32 %group, %ctaid.x;  mov.u32 %size, %ntid.x;  mov.u32 %x, %tid.x;  mad.lo.u32 %x, %group, %size, %x;
  mov.u32 %group, %ctaid.y;  mov.u32 %size, %ntid.y;  mov.u32 %y, %tid.y;  mad.lo.u32 %y, %group, %size, %y;
  mov.u32 %group, %ctaid.z;  mov.u32 %size, %ntid.z;  mov.u32 %z, %tid.z;  mad.lo.u32 %z, %group, %size, %z;
  setp.ge.u32 %outside, %x, %width;
  setp.ge.or.u32 %outside, %y, %height, %outside;
  setp.ge.or.u32 %outside, %z, %depth, %outside;
  @%outside ret;
  mad.lo.u32 %i, %z, %height, %y;  mad.lo.u32 %i, %i, %width, %x;
  mad.lo.u32 %word, %y, 1000, %x;  mad.lo.u32 %word, %z, 1000000, %word;
  mad.wide.u32 %out, %i, 4, %out;  st.u32 [%out], %word;
  ret;
}

.extern .shared .align 16 .b8 tile[];
.visible .entry reverse_groups(.param .u64 data) {
  .reg .u32 %group, %width, %lane, %i, %word, %tile, %at;
  .reg .u64 %data;
  ld.param.u64 %data, [data];
  mov.u32 %group, %ctaid.x;  mov.u32 %width, %ntid.x;  mov.u32 %lane, %tid.x;  mad.lo.u32 %i, %group, %width, %lane;
  mad.wide.u32 %data, %i, 4, %data;  ld.u32 %word, [%data];
  mov.u32 %tile, tile;
  mad.lo.u32 %at, %lane, 4, %tile;  st.shared.u32 [%at], %word;
  bar.sync 0;
  sub.u32 %lane, %width, %lane;  sub.u32 %lane, %lane, 1;
  mad.lo.u32 %at, %lane, 4, %tile;  ld.shared.u32 %word, [%at];
  st.u32 [%data], %word;
  ret;
})";

/// out[i] = in[i] + amount, for each i below n.
inline mf::Kernel add_amount() {
  const auto host = [](const mf::Grid&, Word n, std::span<const Word> in, std::span<Word> out, Word amount) {
    for (Word i = 0; i < n; ++i) out[i] = in[i] + amount;
  };
  return mf::Kernel({.name = "add_amount", .opencl = opencl, .cuda = ptx, .hip = hip, .host = host});
}

/// Writes x + 1000 * y + 1000000 * z to each cell of a box.
inline mf::Kernel coordinates() {
  const auto host = [](const mf::Grid& grid, const Box& box, std::span<Word> out) {
    for (Word z = 0; z < grid.size[2]; ++z) {
      for (Word y = 0; y < grid.size[1]; ++y) {
        for (Word x = 0; x < grid.size[0]; ++x) out[(z * box.height + y) * box.width + x] = x + 1000 * y + 1000000 * z;
      }
    }
  };
  return mf::Kernel({.name = "coordinates", .opencl = opencl, .cuda = ptx, .hip = hip, .host = host});
}

/// Reverses the words of each group, by way of local memory.
inline mf::Kernel reverse_groups() {
  const auto host = [](const mf::Grid& grid, mf::LocalMemory local, std::span<Word> data) {
    const std::span tile(static_cast<Word*>(local.data), grid.group[0]);
    for (std::size_t first = 0; first < grid.size[0]; first += tile.size()) {
      std::copy_n(&data[first], tile.size(), tile.begin());
      std::reverse_copy(tile.begin(), tile.end(), &data[first]);
    }
  };
  return mf::Kernel({.name = "reverse_groups", .opencl = opencl, .cuda = ptx, .hip = hip, .host = host});
}

inline Words ramp(std::size_t count, Word first = 0) {
  Words words(count);
  std::iota(words.begin(), words.end(), first);
  return words;
}

inline mf::Buffer<Word> upload(const mf::Stream& stream, const Words& words) {
  auto buffer = stream.allocate<Word>(words.size());
  stream.copy(words, buffer);
  return buffer;
}

}  // namespace kernels
