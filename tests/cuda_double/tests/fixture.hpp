#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <thread>
#include <utility>

#include "cuda_double/control.hpp"

#define EXPECT_OK(call) EXPECT_EQ((call), CUDA_SUCCESS)

/// Retains both devices' contexts and makes the first current. The last release frees whatever a test leaves.
class DoubleTest : public testing::Test {
 protected:
  static constexpr std::size_t size = 64;
  static constexpr unsigned char junk = 0xA5;

  void SetUp() override {
    EXPECT_OK(cuInit(0));
    EXPECT_OK(cuDevicePrimaryCtxRetain(&context, 0));
    EXPECT_OK(cuDevicePrimaryCtxRetain(&peer, 1));
    EXPECT_OK(cuCtxSetCurrent(context));
    stream = new_stream();
    EXPECT_OK(cuMemAlloc(&device, size));
    EXPECT_OK(cuMemHostAlloc(reinterpret_cast<void**>(&pinned), size, 0));
  }

  void TearDown() override {
    cuda_double_reset();
    EXPECT_OK(cuCtxSetCurrent(nullptr));
    EXPECT_OK(cuDevicePrimaryCtxRelease(0));
    EXPECT_OK(cuDevicePrimaryCtxRelease(1));
    EXPECT_EQ(cuda_double_take_violations(), 0U);
    EXPECT_TRUE(cuda_double_counts() == CudaDoubleCounts{});
  }

  static CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream created = nullptr;
    EXPECT_OK(cuStreamCreate(&created, flags));
    return created;
  }

  static CUevent new_event(unsigned flags = 0) {
    CUevent created = nullptr;
    EXPECT_OK(cuEventCreate(&created, flags));
    return created;
  }

  static CUevent record(CUstream on) {
    CUevent event = new_event();
    EXPECT_OK(cuEventRecord(event, on));
    return event;
  }

  static CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

  /// Queues a write to `pinned[index]`, which shows how far a stream has run.
  CUresult queue_write(CUstream on, std::size_t index, unsigned char value = 1) {
    return cuMemsetD8Async(address_of(pinned + index), value, 1, on);
  }

  /// Starts a thread that has the first context current.
  template <class Body>
  std::jthread in_thread(Body body) {
    return std::jthread([this, body] {
      EXPECT_OK(cuCtxSetCurrent(context));
      body();
    });
  }

  static void await_blocked_thread() {
    while (cuda_double_blocked_threads() == 0) std::this_thread::yield();
  }

  /// Expects that synchronizing reports a fault that was counted as one violation.
  static void expect_fault(CUstream on, CUresult error = CUDA_ERROR_ILLEGAL_ADDRESS) {
    EXPECT_EQ(cuStreamSynchronize(on), error);
    EXPECT_EQ(cuda_double_take_violations(), 1U);
  }

  CUcontext context = nullptr;
  CUcontext peer = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr device = 0;
  unsigned char* pinned = nullptr;
};
