#include <memferry/interop/opencl.hpp>

#include "support/fixtures.hpp"

namespace {

using Pool = EveryDevice;

TEST_F(Pool, EveryFreshBufferIsAWholeClMemWhetherNewOrReused) {
  for (const mf::Memory memory : memories()) {
    if (memory == mf::Memory::pinned) continue;
    std::vector<mf::Buffer<Byte>> blocks(4);
    for (std::size_t i = 0; i < 24; ++i) {
      auto& block = blocks[i % blocks.size()] = {};
      block = stream.allocate<Byte>(20'000 - 700 * i, memory);
      const mf::opencl::Place place = mf::opencl::place(stream, block);
      cl_mem parent = nullptr;
      ASSERT_EQ(clGetMemObjectInfo(place.buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(cl_mem), &parent, nullptr),
                CL_SUCCESS);
      EXPECT_EQ(place.offset, 0U);
      EXPECT_EQ(parent, nullptr);
    }
  }
}

TEST_F(Pool, MappingOneBlockBarsNoCommandOnAnother) {
  const auto mapped = device.allocate<Byte>(page);
  const auto neighbour = device.allocate<Byte>(page);
  const auto view = stream.map_overwrite(mapped);
  const mf::Stream other = device.stream();
  other.fill(neighbour, 3);
  EXPECT_TRUE(all_bytes_are(download(other, neighbour), 3));
}

}  // namespace
