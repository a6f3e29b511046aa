#include "cuda_double/control.hpp"
#include "support/fixtures.hpp"

namespace {

class Pool : public OpenDevice {
 protected:
  Pool() : OpenDevice("cuda") {}
  ~Pool() override { cuda_double_reset(); }
};

TEST_F(Pool, BlocksAreCarvedFromOneSlabWithNoDriverCall) {
  std::vector<mf::Buffer<Byte>> blocks(100, device.allocate<Byte>(1));
  const std::uint64_t calls = cuda_double_calls(nullptr);
  for (auto& block : blocks) block = stream.allocate<Byte>(100 * kib);
  blocks.clear();
  EXPECT_EQ(cuda_double_calls(nullptr), calls);
  EXPECT_EQ(cuda_double_counts().device_bytes, device.stats().device.reserved);
  device.trim();
  EXPECT_EQ(cuda_double_counts().device_allocations, 0U);
}

TEST_F(Pool, DroppingAndReusingABlockUnderQueuedWorkMakesNoDriverCall) {
  auto block = stream.allocate<Byte>(9 * mib);
  stream.fill(block.first(4), 0);
  const std::uint64_t calls = cuda_double_calls(nullptr);
  block = {};
  block = stream.allocate<Byte>(9 * mib);
  EXPECT_EQ(cuda_double_calls(nullptr), calls);
}

TEST_F(Pool, AFullCardGetsItsMemoryBackBeforeARequestFails) {
  cuda_double_set_total_memory(0, 14 * mib);  // as when another program holds the rest; too little for a slab
  const auto small = device.allocate<Byte>(mib);
  stream.fill(stream.allocate<Byte>(9 * mib).first(4), 0);
  const auto large = device.allocate<Byte>(13 * mib);
  EXPECT_FAILS(out_of_memory, device.allocate<Byte>(mib), "cuMemAlloc", "live 14680064");
  EXPECT_EQ(cuda_double_violations(), 0U);
}

}  // namespace
