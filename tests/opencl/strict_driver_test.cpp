// What the drivers of discrete GPUs may do, and those on a CPU never do. memferry prefers the program's own OpenCL
// functions to the loader's, so the ones here stand between it and the driver.
#include <dlfcn.h>

#include <memferry/interop/opencl.hpp>

#include "support/fixtures.hpp"

namespace {

int migrations_to_refuse = 0;
int rects_accepted = 0;
int rects_refused = 0;
bool rows_must_not_wrap = false;

template <class Function>
Function* loaders(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

class StrictDriver : public EveryDevice {
 protected:
  ~StrictDriver() override {
    migrations_to_refuse = rects_accepted = rects_refused = 0;
    rows_must_not_wrap = false;
  }
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
[[gnu::visibility("default")]] cl_int clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint count,
                                                                 const cl_mem* buffers, cl_mem_migration_flags flags,
                                                                 cl_uint waits, const cl_event* after,
                                                                 cl_event* event) {
  if (migrations_to_refuse == 0) {
    return loaders<decltype(clEnqueueMigrateMemObjects)>(__func__)(queue, count, buffers, flags, waits, after, event);
  }
  --migrations_to_refuse;
  return CL_MEM_OBJECT_ALLOCATION_FAILURE;
}

[[gnu::visibility("default")]] cl_int clEnqueueReadBufferRect(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                                              const size_t* origin, const size_t* host_origin,
                                                              const size_t* region, size_t row, size_t slice,
                                                              size_t host_row, size_t host_slice, void* host,
                                                              cl_uint waits, const cl_event* after, cl_event* event) {
  if (rows_must_not_wrap) {
    const bool wraps = origin[0] + region[0] > row;
    ++(wraps ? rects_refused : rects_accepted);
    if (wraps) return CL_INVALID_VALUE;
  }
  return loaders<decltype(clEnqueueReadBufferRect)>(__func__)(queue, buffer, blocks, origin, host_origin, region, row,
                                                              slice, host_row, host_slice, host, waits, after, event);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

TEST_F(StrictDriver, ACardThatAllocatesLazilyIsFoundFullByAllocateWhichGivesBackItsCache) {
  if (info.offers_shared) GTEST_SKIP() << "the device has no memory of its own";
  static_cast<void>(device.allocate<Byte>(mib));
  migrations_to_refuse = 1;
  const auto second = device.allocate<Byte>(3 * mib);
  EXPECT_EQ(migrations_to_refuse, 0);
  EXPECT_EQ(device.stats().device.cached, 0U);
  migrations_to_refuse = 100;
  EXPECT_FAILS(out_of_memory, device.allocate<Byte>(mib), "CL_MEM_OBJECT_ALLOCATION_FAILURE");
  EXPECT_EQ(device.stats().device.reserved, 3 * mib);
}

TEST_F(StrictDriver, ABoxStartsAtAColumnAndARowOrElseGoesRowByRow) {
  rows_must_not_wrap = true;
  const Bytes data = random_bytes(1000);
  const auto buffer = device.allocate<Byte>(data.size());
  stream.copy(data, buffer);
  for (const std::size_t start : {310U, 390U}) {
    Bytes rows(3 * 20);
    const auto layout = mf::Layout::strided(mf::dtype::uint8, {3, 20}, {100, 1}, start);
    stream.copy(mf::Tensor(buffer, layout), rows, {mf::Route::driver});
    for (std::size_t row = 0; row < 3; ++row) {
      EXPECT_TRUE(same_bytes(std::span(rows).subspan(20 * row, 20), std::span(data).subspan(start + 100 * row, 20)));
    }
  }
  EXPECT_EQ(rects_accepted, 1);
  EXPECT_EQ(rects_refused, 1);
}
