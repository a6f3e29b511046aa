#include <numeric>

#include "cuda_double/versioned_api.hpp"
#include "fixture.hpp"

using Boxes = DoubleTest;

TEST_F(Boxes, PitchesMustHoldTheirRowsAndStayInsideTheMemory) {
  CUDA_MEMCPY2D copy{};  // NOLINT(bugprone-invalid-enum-default-initialization): both are set next
  copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = device;
  copy.dstMemoryType = CU_MEMORYTYPE_HOST;
  copy.dstHost = pinned;
  copy.WidthInBytes = copy.Height = 4;
  copy.dstPitch = 20;
  for (const std::size_t pitch : {3U, 21U}) {
    copy.srcPitch = pitch;
    EXPECT_EQ(cuMemcpy2DAsync(&copy, stream), CUDA_ERROR_INVALID_VALUE);
  }
  copy.srcPitch = 4;
  std::fill_n(pinned, size, 0);
  EXPECT_OK(cuMemcpy2DAsync(&copy, stream));
  EXPECT_OK(cuStreamSynchronize(stream));
  EXPECT_TRUE(pinned[23] == junk && pinned[24] == 0);
}

TEST_F(Boxes, ABatchRefusesTheLegacyStreamEmptyEntriesAndNoOrder) {
  void* address = nullptr;
  EXPECT_OK(cuGetProcAddress_v2("cuMemcpyBatchAsync", &address, 13000, 0, nullptr));
  const auto batch = reinterpret_cast<decltype(&cuda_double::batch_13000)>(address);
  CUdeviceptr from = address_of(pinned);
  const auto call = [&](std::size_t bytes, int order, CUstream on) {
    cuda_double::BatchAttributes attributes{order, {}, {}, 0};
    std::size_t first = 0;
    return batch(&device, &from, &bytes, 1, &attributes, &first, 1, on);
  };
  EXPECT_EQ(call(size, 1, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(call(0, 1, stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(call(size, 0, stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(call(size + 1, 1, stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(call(size, 1, stream));
  EXPECT_OK(cuStreamSynchronize(stream));
}

TEST_F(Boxes, AVeryLongBatchFaults) {
  void* address = nullptr;
  EXPECT_OK(cuGetProcAddress_v2("cuMemcpyBatchAsync", &address, 13000, 0, nullptr));
  constexpr std::size_t count = 16385;
  CUdeviceptr memory = 0;
  EXPECT_OK(cuMemAlloc(&memory, count));
  std::vector<CUdeviceptr> to(count);
  std::iota(to.begin(), to.end(), memory);
  std::vector<CUdeviceptr> from(count, device);
  std::vector<std::size_t> sizes(count, 1);
  cuda_double::BatchAttributes attributes{1, {}, {}, 0};
  std::size_t first = 0;
  EXPECT_OK(reinterpret_cast<decltype(&cuda_double::batch_13000)>(address)(to.data(), from.data(), sizes.data(), count,
                                                                           &attributes, &first, 1, stream));
  expect_fault(stream, CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(Boxes, ALibraryKernelWhoseParametersDifferFromItsTextFaults) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  EXPECT_OK(cuModuleLoadData(&module,
                             ".version 7.0\n.target sm_50\n.address_size 64\n"
                             ".visible .entry mfy_copy_strided(.param .u64 a, .param .u64 b, .param .u64 c) { ret; }"));
  EXPECT_OK(cuModuleGetFunction(&function, module, "mfy_copy_strided"));
  void* params[] = {&device, &device, &device};
  EXPECT_OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, params, nullptr));
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(cuda_double_take_violations(), 1U);
}
