// How the back end treats the driver and the application's use of it.
#include <cuda.h>

#include <future>
#include <thread>

#include "cuda_double/control.hpp"
#include "support/fixtures.hpp"

namespace {

class CudaDriver : public testing::Test {
 protected:
  CudaDriver() {
    cuda_double_reset();
    EXPECT_EQ(cuInit(0), CUDA_SUCCESS);
  }
  ~CudaDriver() override {
    EXPECT_EQ(cuda_double_take_violations(), 0U);
    EXPECT_EQ(cuda_double_reclaimed(), 0U);
    EXPECT_EQ(cuda_double_counts().context_retains, 0U);
    cuda_double_reset();
  }

  static CUcontext current() {
    CUcontext context = nullptr;
    EXPECT_EQ(cuCtxGetCurrent(&context), CUDA_SUCCESS);
    return context;
  }

  /// Reaches most of the back end.
  static void exercise(const mf::Device& device) {
    const auto stream = device.stream();
    Bytes data = random_bytes(mib);
    const auto buffer = device.allocate<Byte>(mib);
    const auto shared = device.allocate<Byte>(mib, mf::Memory::shared);
    stream.fill(shared, 1);
    stream.copy(data, buffer);
    stream.copy(buffer, shared);
    stream.record({.timed = true}).wait();
    EXPECT_TRUE(same_bytes(download(stream, shared), data));
    stream.copy(device.pin(data), buffer);
    device.trim();
  }
};

}  // namespace

TEST_F(CudaDriver, TheCallersContextStaysAndOtherDevicesGetNone) {
  CUcontext theirs = nullptr;
  ASSERT_EQ(cuDevicePrimaryCtxRetain(&theirs, 1), CUDA_SUCCESS);
  ASSERT_EQ(cuCtxSetCurrent(theirs), CUDA_SUCCESS);
  {
    EXPECT_GE(mf::devices().size(), 2U);
    auto device = mf::Device::open("cuda:1");
    exercise(device);
    auto buffer = device.allocate<int>(10, {.unpooled = true});
    std::jthread([&] {
      buffer = {};
      device.trim();
      EXPECT_EQ(current(), nullptr);
    }).join();
    EXPECT_EQ(cuda_double_counts().device_allocations, 0U);
    EXPECT_EQ(cuda_double_calls("cuDevicePrimaryCtxRetain"), 2U);
    EXPECT_EQ(current(), theirs);
  }
  exercise(mf::Device::open("cuda:0"));
  EXPECT_EQ(current(), theirs);
  cuCtxSetCurrent(nullptr);
  cuDevicePrimaryCtxRelease(1);
}

TEST_F(CudaDriver, RoutesFollowTheKindOfHostMemory) {
  const auto device = mf::Device::open();
  const auto stream = device.stream();
  const auto buffer = device.allocate<Byte>(4 * mib);
  const auto pinned = device.allocate<Byte>(4 * mib, mf::Memory::pinned);
  Bytes plain(4 * mib);
  EXPECT_EQ(stream.copy(plain, buffer).route, mf::Route::staged);
  EXPECT_EQ(stream.copy(buffer, plain).route, mf::Route::staged);
  EXPECT_EQ(stream.copy(buffer.first(8), std::span(plain).first(8)).route, mf::Route::staged);
  EXPECT_EQ(stream.copy(pinned.span(), buffer).route, mf::Route::driver);

  const auto calls = cuda_double_calls(nullptr);
  cuda_double_hold_all_streams(true);
  EXPECT_EQ(stream.copy(pinned, buffer).route, mf::Route::driver);
  cuda_double_hold_all_streams(false);
  EXPECT_LE(cuda_double_calls(nullptr) - calls, 6U) << "the copy, and entering and leaving the context";
}

TEST_F(CudaDriver, ASmallDownloadThatWaitsForItsStreamHoldsUpNoOtherThread) {
  const auto stream = mf::Device::open().stream();
  const auto word = stream.allocate<int>(1);
  cuda_double_hold_all_streams(true);
  stream.fill(word, 7);
  const std::jthread reader([&] { EXPECT_EQ(download(stream, word)[0], 7); });
  while (cuda_double_blocked_threads() == 0) std::this_thread::yield();
  const auto recorded = std::async(std::launch::async, [&] { static_cast<void>(stream.record()); });
  EXPECT_EQ(recorded.wait_for(std::chrono::seconds(20)), std::future_status::ready);
  cuda_double_hold_all_streams(false);
}

// The double runs the functions inside the call that waits for them, so a lock that both take would hang the test.
TEST_F(CudaDriver, FreesThatWaitForHostFunctionsHoldNoLockThatThoseTake) {
  cuda_double_set_frees_wait(true);
  const auto device = mf::Device::open();
  const auto stream = device.stream();
  Bytes host(page);
  int runs = 0;
  const auto expect_a_wait_in = [&](const auto& giving_back) {
    const int before = runs;
    stream.call([&, dropped = device.allocate<int>(1)]() mutable {
      dropped = {};
      static_cast<void>(device.stats());
      static_cast<void>(device.find_import(host));
      ++runs;
    });
    giving_back();
    EXPECT_EQ(runs, before + 1);
    stream.sync();
  };
  for (const mf::Memory memory : {mf::Memory::device, mf::Memory::pinned, mf::Memory::shared}) {
    static_cast<void>(device.allocate<Byte>(20 * mib, memory));
    expect_a_wait_in([&] { device.trim(); });
  }
  static_cast<void>(download(stream, device.allocate<int>(1)));  // leaves a staging slot
  expect_a_wait_in([&] { device.set_limits({.staging_bytes = 0}); });
  expect_a_wait_in([&] { static_cast<void>(device.pin(host)); });
  expect_a_wait_in([&] { static_cast<void>(device.import_host(host)); });
}

TEST_F(CudaDriver, AQueryThatFailsIsNotTakenForAMissingFeature) {
  const auto device = mf::Device::open();
  Bytes host(page);
  cuda_double_fail("cuDeviceGetAttribute", CUDA_ERROR_UNKNOWN, 0, 1);
  EXPECT_FAILS(driver, mf::Device::open("cuda:1"), "cuDeviceGetAttribute");
  cuda_double_fail("cuMemHostGetDevicePointer", CUDA_ERROR_UNKNOWN, 0, 1);
  EXPECT_FAILS(driver, device.pin(host), "cuMemHostGetDevicePointer");
  EXPECT_TRUE(device.pin(host).locked());
}

TEST_F(CudaDriver, AFreeIsNotLostWhereTheContextIsRefusedOnce) {
  const auto device = mf::Device::open();
  const CudaDoubleCounts before = cuda_double_counts();
  auto buffer = device.allocate<Byte>(page, {.unpooled = true});
  const std::uint64_t pushes = cuda_double_calls("cuCtxPushCurrent");
  cuda_double_fail("cuCtxPushCurrent", CUDA_ERROR_UNKNOWN, 0, 1);
  buffer = {};
  device.trim();
  EXPECT_GT(cuda_double_calls("cuCtxPushCurrent"), pushes);
  EXPECT_EQ(cuda_double_counts(), before);
}

TEST_F(CudaDriver, PeersCopyDirectlyAndOthersThroughTheRing) {
  const Bytes data = random_bytes(5 * mib + 1);
  for (const bool peers : {false, true}) {
    cuda_double_allow_peers(peers);
    const std::array devices{mf::Device::open("cuda:0"), mf::Device::open("cuda:1")};
    const auto stream = devices[0].stream();
    const auto here = devices[0].allocate<Byte>(data.size());
    const auto there = devices[1].allocate<Byte>(data.size());
    const auto expected = peers ? mf::Route::driver : mf::Route::staged;
    stream.copy(data, here);
    EXPECT_EQ(stream.copy(here, there).route, expected);
    stream.fill(here, 0);
    EXPECT_EQ(stream.copy(there, here).route, expected);
    EXPECT_TRUE(same_bytes(download(stream, here), data));
    EXPECT_EQ(cuda_double_calls("cuMemcpyPeerAsync"), peers ? 2U : 0U);
  }
}

TEST_F(CudaDriver, AFullDeviceIsAClearErrorAndNothingIsLost) {
  const auto device = mf::Device::open();
  cuda_double_fail("cuMemAlloc", CUDA_ERROR_OUT_OF_MEMORY, 0, cuda_double_forever);
  EXPECT_FAILS(out_of_memory, device.allocate<Byte>(100 * mib), "100 MiB", "CUDA_ERROR_OUT_OF_MEMORY");
  cuda_double_fail("cuMemAlloc", 0, 0, 0);
  exercise(device);
}

TEST_F(CudaDriver, AStickyFaultIsReportedByEveryLaterCall) {
  const auto device = mf::Device::open();
  const auto stream = device.stream();
  const auto other = device.stream();
  const auto buffer = device.allocate<Byte>(mib);
  Bytes host(mib);
  const auto pinned = device.pin(host);
  cuda_double_fault_next_command(0, CUDA_ERROR_ILLEGAL_ADDRESS);
  stream.copy(buffer, pinned);
  const auto event = stream.record();
  EXPECT_FAILS(driver, stream.sync(), "CUDA_ERROR_ILLEGAL_ADDRESS", "restarted");
  EXPECT_FAILS(driver, event.wait(), "CUDA_ERROR_ILLEGAL_ADDRESS");
  EXPECT_FAILS(driver, stream.fill(buffer, 0), "CUDA_ERROR_ILLEGAL_ADDRESS");
  EXPECT_FAILS(driver, download(other, buffer), "CUDA_ERROR_ILLEGAL_ADDRESS");
  EXPECT_FAILS(driver, device.allocate<Byte>(100 * mib), "CUDA_ERROR_ILLEGAL_ADDRESS");
}

TEST_F(CudaDriver, AnyOneRefusedCallLeaksNothing) {
  for (const char* call : {"cuDevicePrimaryCtxRetain", "cuStreamCreate", "cuMemAlloc", "cuMemAllocManaged",
                           "cuEventCreate", "cuEventRecord", "cuMemsetD8Async", "cuMemcpyHtoDAsync",
                           "cuMemcpyDtoHAsync", "cuMemcpyDtoDAsync", "cuMemHostRegister"}) {
    SCOPED_TRACE(call);
    cuda_double_fail(call, CUDA_ERROR_UNKNOWN, 0, cuda_double_forever);
    {
      mf::Device device;
      EXPECT_FAILS(driver, exercise(device = mf::Device::open()), "CUDA_ERROR_UNKNOWN");
      cuda_double_fail(call, 0, 0, 0);
    }
    EXPECT_EQ(cuda_double_counts(), CudaDoubleCounts{});
  }
}
