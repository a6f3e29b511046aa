// An application that makes CUDA calls of its own beside memferry's.
#pragma once

#include <memferry/interop/cuda.hpp>

#include "conformance/kernels.hpp"
#include "cuda_double/control.hpp"

#define EXPECT_CUDA(call) EXPECT_EQ((call), CUDA_SUCCESS)

class CudaApplication : public OpenDevice {
 protected:
  using Word = kernels::Word;
  using Words = kernels::Words;
  static constexpr Word n = 64;

  CudaApplication() : OpenDevice("cuda:0") {
    EXPECT_CUDA(cuCtxPushCurrent(mf::cuda::context(device)));
    EXPECT_CUDA(cuStreamCreate(&own_stream, CU_STREAM_DEFAULT));
    EXPECT_CUDA(cuMemAlloc(&own_memory, n * sizeof(Word)));
    // These tests look at how a kernel is launched. The conformance suite looks at what it computes.
    const auto note = [](const CudaDoubleLaunch* launch, void* last) {
      *static_cast<CudaDoubleLaunch*>(last) = *launch;
    };
    for (const char* entry : {"coordinates", "reverse_groups"}) cuda_double_define_kernel(entry, note, &last_launch);
  }
  ~CudaApplication() override {
    cuda_double_reset();
    if (own_stream) {
      EXPECT_CUDA(cuStreamDestroy(own_stream));
    }
    EXPECT_CUDA(cuMemFree(own_memory));
    CUcontext popped = nullptr;
    EXPECT_CUDA(cuCtxPopCurrent(&popped));
    stream = {};
    device = {};
    for (const char* entry : {"coordinates", "reverse_groups"}) cuda_double_define_kernel(entry, nullptr, nullptr);
    EXPECT_EQ(cuda_double_take_violations(), 0U);
  }

  /// The double runs this only when somebody waits for it, like the slowest of kernels.
  static void set_word(CUstream on, Word* address, Word word) {
    EXPECT_CUDA(cuMemsetD32Async(reinterpret_cast<CUdeviceptr>(address), word, 1, on));
  }
  Word* own_words() const { return reinterpret_cast<Word*>(own_memory); }

  CUstream own_stream = nullptr;
  CUdeviceptr own_memory = 0;
  CudaDoubleLaunch last_launch{};
};
