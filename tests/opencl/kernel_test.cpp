// What only OpenCL C kernels have.
#include "conformance/kernels.hpp"

namespace {

using namespace kernels;

class OpenclKernels : public EveryDevice {
 protected:
  static mf::Kernel named(const char* name, const std::string& options = "-DVALUE=0") {
    const char* source = R"(
      __kernel void set(__global uint* word) { *word = VALUE; }
      __kernel __attribute__((reqd_work_group_size(4, 1, 1))) void in_fours(__global uint* word) {
        if (get_global_id(0) == 0) *word = get_local_size(0);
      }
      __kernel void greedy(__global uint* word) {
        __local volatile uint tile[1 << 23];
        tile[*word] = 1;
        *word = tile[0];
      }
      __kernel void thrice(__global uint* a, __global uint* b, __global const uint* c) { a[0] = c[0]; b[1] = a[0]; }
      __kernel void with_image(__read_only image2d_t image) {}
      __kernel void with_sampler(sampler_t sampler) {})";
    return mf::Kernel({.name = name, .opencl = source, .opencl_options = options});
  }

  mf::Buffer<Word> word = upload(stream, {0});
};

TEST_F(OpenclKernels, AreBuiltAnewForOtherOptions) {
  for (const Word value : {1U, 0U}) {
    stream.launch(named("set", "-DVALUE=" + std::to_string(value)), 1, word);
    EXPECT_EQ(download(stream, word), Words{value});
  }
  EXPECT_FAILS(invalid_argument, device.build(named("set", "--no-such-option")), "did not build");
}

TEST_F(OpenclKernels, RunInTheGroupsThatTheirSourceRequires) {
  stream.launch(named("in_fours"), 8, word);
  EXPECT_EQ(download(stream, word), Words{4});
}

TEST_F(OpenclKernels, TakeSlicesWithOneStartBesideAnother) {
  const auto step = static_cast<Word>(info.alignment / sizeof(Word));
  const auto all = upload(stream, ramp(step + 1));
  stream.launch(named("thrice"), 1, all.first(1), all.first(2), all.last(1));
  EXPECT_EQ(download(stream, all.first(3)), (Words{step, step, 2}));
}

TEST_F(OpenclKernels, ThatWouldCrashADriverAreRefused) {
  EXPECT_FAILS(invalid_argument, stream.launch(named("greedy"), 1, word), "local memory");
  EXPECT_FAILS(unsupported, stream.launch(named("with_image"), 1, word), "image", "argument 0");
  EXPECT_FAILS(unsupported, stream.launch(named("with_sampler"), 1, std::uint64_t{1}), "sampler");
}

}  // namespace
