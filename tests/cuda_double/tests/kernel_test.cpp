// Modules and launches.
#include <dlfcn.h>

#include <cstring>

#include "fixture.hpp"

namespace {

constexpr const char* ptx = R"(
// .entry commented_out()
.version 7.0
.target sm_52
.address_size 64
.visible .entry fill(.param .u8 value, .param .u64 .ptr .global .align 16 target, .param .u32 count)
.maxntid 256, 1, 1
{ { ret; } }
.entry mixed(.param .u16 small, .param .align 8 .b8 record[24]) { ret; }
)";

void fill_body(const CudaDoubleLaunch* launch, void* /*user*/) {
  const auto value = *static_cast<unsigned char*>(launch->params[0]);
  const auto target = *static_cast<std::uint64_t*>(launch->params[1]);
  const auto count = *static_cast<unsigned*>(launch->params[2]);
  if (void* bytes = launch->translate(launch, target, count, CudaDoubleAccess::write)) std::memset(bytes, value, count);
}

class Kernels : public DoubleTest {
 protected:
  void SetUp() override {
    DoubleTest::SetUp();
    cuda_double_define_kernel("fill", fill_body, nullptr);
    EXPECT_OK(cuModuleLoadData(&module, ptx));
    EXPECT_OK(cuModuleGetFunction(&fill, module, "fill"));
  }

  CUresult launch(CUdeviceptr target, unsigned count, unsigned grid = 1, unsigned block = 1, unsigned shared = 0) {
    unsigned char value = 7;
    void* params[] = {&value, &target, &count};
    return cuLaunchKernel(fill, grid, 1, 1, block, 1, 1, shared, stream, params, nullptr);
  }

  CUmodule module = nullptr;
  CUfunction fill = nullptr;
};

TEST_F(Kernels, ABodyRunsLateWithTheValuesGivenAtLaunch) {
  EXPECT_OK(launch(address_of(pinned), 2));
  EXPECT_EQ(pinned[1], junk);
  EXPECT_OK(cuStreamSynchronize(stream));
  EXPECT_EQ(pinned[1], 7);
  EXPECT_EQ(pinned[2], junk);
}

TEST_F(Kernels, ParametersMayBePackedButNotGivenTwice) {
  struct {
    unsigned char value;
    CUdeviceptr target;
    unsigned count;
  } packed{9, address_of(pinned), 1};
  std::size_t packed_size = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &packed_size,
                   CU_LAUNCH_PARAM_END};
  EXPECT_EQ(cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, stream, extra, extra), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, extra));
  EXPECT_OK(cuStreamSynchronize(stream));
  EXPECT_EQ(pinned[0], 9);
}

TEST_F(Kernels, ParameterLayoutFollowsThePtx) {
  // Looked up by name, since headers before 12.4 do not declare it.
  const auto param_info = reinterpret_cast<CUresult (*)(CUfunction, std::size_t, std::size_t*, std::size_t*)>(
      dlsym(RTLD_DEFAULT, "cuFuncGetParamInfo"));
  CUfunction mixed = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  EXPECT_EQ(cuModuleGetFunction(&mixed, module, "commented_out"), CUDA_ERROR_NOT_FOUND);
  EXPECT_OK(cuModuleGetFunction(&mixed, module, "mixed"));
  EXPECT_OK(param_info(mixed, 1, &offset, &bytes));
  EXPECT_EQ(offset, 8U);
  EXPECT_EQ(bytes, 24U);
  EXPECT_EQ(param_info(mixed, 2, &offset, &bytes), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Kernels, InvalidPtxIsRefusedWithALog) {
  char log[128] = {};
  CUjit_option names[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log)};
  EXPECT_EQ(cuModuleLoadDataEx(&module, ".version 7.0\n.target sm_52\n.entry k() {", 2, names, values),
            CUDA_ERROR_INVALID_PTX);
  EXPECT_NE(std::strstr(log, "line 3"), nullptr) << log;
  EXPECT_EQ(reinterpret_cast<std::size_t>(values[1]), std::strlen(log));
  EXPECT_EQ(cuModuleLoadData(&module, "not PTX"), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(cuModuleLoadData(&module, ".version 9.1 .target sm_52"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  EXPECT_EQ(cuModuleLoadData(&module, ".version 9.0 .target sm_100a"), CUDA_ERROR_NO_BINARY_FOR_GPU);
}

TEST_F(Kernels, LaunchesRespectTheDeviceLimits) {
  EXPECT_EQ(launch(device, 1, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(device, 1, 1, 1025), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(device, 1, 1, 1, 65536), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuFuncSetAttribute(fill, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 1 << 20),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuFuncSetAttribute(fill, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 65536));
  EXPECT_OK(launch(device, 1, 1, 1024, 65536));
}

TEST_F(Kernels, AFunctionRunsOnlyInItsOwnContext) {
  EXPECT_OK(cuCtxSetCurrent(peer));
  stream = new_stream();
  EXPECT_EQ(launch(device, 1), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(Kernels, OverrunningAnAllocationFaults) {
  EXPECT_OK(launch(device, size + 1));
  expect_fault(stream);
}

TEST_F(Kernels, TouchingPageableMemoryFaultsUnlessTheDeviceCan) {
  unsigned char byte = 0;
  cuda_double_set_attribute(0, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 1);
  EXPECT_OK(launch(address_of(&byte), 1));
  EXPECT_OK(cuStreamSynchronize(stream));
  EXPECT_EQ(byte, 7);
  cuda_double_set_attribute(0, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0);
  EXPECT_OK(launch(address_of(&byte), 1));
  expect_fault(stream);
}

TEST_F(Kernels, TouchingFreedMemoryFaultsEvenIfTheAddressIsReused) {
  CUdeviceptr again = 0;
  EXPECT_OK(launch(device, 1));
  EXPECT_OK(cuMemFree(device));
  EXPECT_OK(cuMemAlloc(&again, size));
  EXPECT_EQ(again, device);
  expect_fault(stream);
}

TEST_F(Kernels, UnloadingUnderAQueuedLaunchFaults) {
  EXPECT_OK(launch(device, 1));
  EXPECT_OK(cuModuleUnload(module));
  expect_fault(stream, CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(Kernels, ALaunchWithoutABodyFaults) {
  cuda_double_define_kernel("fill", nullptr, nullptr);
  EXPECT_OK(launch(device, 1));
  expect_fault(stream, CUDA_ERROR_LAUNCH_FAILED);
}

}  // namespace
