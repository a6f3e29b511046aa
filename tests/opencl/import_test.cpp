// Imports as the OpenCL driver sees them.
#include <memferry/interop/opencl.hpp>

#include "support/fixtures.hpp"

namespace {

class ImportsOnOpencl : public EveryDevice {
 protected:
  template <class T>
  static T ask(cl_mem buffer, cl_mem_info what) {
    T value{};
    EXPECT_EQ(clGetMemObjectInfo(buffer, what, sizeof value, &value, nullptr), CL_SUCCESS);
    return value;
  }

  MappedPages pages{32 * page};
  // Oclgrind shares too, though it does not say so, and it reports a kernel that touches a mapped buffer.
  mf::Buffer<Byte> bound =
      device.import_host(pages.span(), {.assume_shared = info.import_support == mf::ImportSupport::none});
};

TEST_F(ImportsOnOpencl, AreBuffersOverTheHomeThatKernelsWorkOnInPlace) {
  const mf::Kernel next(
      {.name = "next", .opencl = "kernel void next(global uchar* bytes) { ++bytes[get_global_id(0)]; }"});
  pages.data()[3] = 40;
  EXPECT_EQ(stream.publish(bound).route, mf::Route::none);
  stream.launch(next, 8, bound);
  EXPECT_EQ(stream.fetch(bound).route, mf::Route::none);
  stream.launch(next, 8, bound);
  EXPECT_EQ(stream.copy(bound, pages.span()).route, mf::Route::none);
  EXPECT_EQ(pages.data()[3], 42);

  cl_mem buffer = mf::opencl::place(stream, bound).buffer;
  EXPECT_NE(ask<cl_mem_flags>(buffer, CL_MEM_FLAGS) & CL_MEM_USE_HOST_PTR, 0U);
  EXPECT_EQ(ask<void*>(buffer, CL_MEM_HOST_PTR), pages.data());
  EXPECT_EQ(device.stats().device.peak_reserved, 0U);
}

TEST_F(ImportsOnOpencl, AreDestroyedByTheDriverBeforeTheLastDropReturns) {
  const auto destroyed = std::make_shared<std::atomic<bool>>(false);
  const auto note = [](cl_mem, void* flag) {
    **std::unique_ptr<std::shared_ptr<std::atomic<bool>>>(static_cast<std::shared_ptr<std::atomic<bool>>*>(flag)) =
        true;
  };
  // Callbacks run newest first, so this one comes before memferry's.
  ASSERT_EQ(clSetMemObjectDestructorCallback(mf::opencl::place(stream, bound).buffer, note, new auto(destroyed)),
            CL_SUCCESS);
  stream.fill(bound, 1);
  stream.fetch(bound);
  const mf::Event kept = stream.record();
  bound = {};
  EXPECT_TRUE(*destroyed);
}

}  // namespace
