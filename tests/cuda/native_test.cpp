#include <thread>

#include "cuda/native_fixture.hpp"

extern "C" const char* round_trip_from_c(mfy_device* device, CUstream own_stream, CUdeviceptr memory);

namespace {

using namespace kernels;
using NativeCuda = CudaApplication;

TEST_F(NativeCuda, WorkOnAHandedOutOrAdoptedStreamIsOrderedWithEveryRoute) {
  for (const mf::Stream& ours :
       {stream, mf::cuda::adopt_stream(device, own_stream), mf::cuda::adopt_stream(device, nullptr),
        mf::cuda::adopt_stream(device, CU_STREAM_LEGACY), mf::cuda::adopt_stream(device, CU_STREAM_PER_THREAD)}) {
    for (const mf::Memory memory : {mf::Memory::device, mf::Memory::shared, mf::Memory::pinned}) {
      const auto word = device.allocate<Word>(n, memory).slice(3, 1);
      CUstream native = mf::cuda::stream(ours);
      Word* const address = mf::cuda::pointer(ours, word);
      const auto sync_then_set = [&](Word value) {
        ours.sync();
        set_word(native, address, value);
      };
      for (const mf::Route route : {mf::Route::none, mf::Route::driver, mf::Route::staged}) {
        if (memory == mf::Memory::pinned && route != mf::Route::none) continue;
        Words seen{0};
        sync_then_set(1);
        ours.copy(word, seen, {.route = route});
        EXPECT_EQ(seen, Words{1}) << route;
        sync_then_set(2);
        ours.copy(Words{3}, word, {.route = route});
        ours.sync();
        EXPECT_EQ(download(ours, word), Words{3}) << route;
      }
      sync_then_set(4);
      EXPECT_EQ(ours.map_read(word)[0], 4U);
    }
  }
}

TEST_F(NativeCuda, ALentBufferIsNeitherFreedNorReusedUnderTheApplicationsWork) {
  for (const bool unpooled : {false, true}) {
    auto lent = device.allocate<Word>(mib, {.unpooled = unpooled});
    Word* const address = mf::cuda::pointer(stream, lent);
    stream.sync();
    set_word(mf::cuda::stream(stream), address, 1);
    lent = {};
    device.trim();

    const mf::Stream other = device.stream();
    const auto next = other.allocate<Word>(mib).first(1);
    other.fill(next, 2);
    other.sync();
    stream.sync();
    EXPECT_EQ(download(other, next), Words{2});
  }
}

TEST_F(NativeCuda, EventsOrderWorkBothWays) {
  const auto word = mf::cuda::adopt_buffer(device, own_words(), 1);
  stream.fill(word, 1);
  EXPECT_CUDA(cuStreamWaitEvent(own_stream, mf::cuda::event(stream.record()), 0));
  set_word(own_stream, own_words(), 2);
  CUevent done = nullptr;
  EXPECT_CUDA(cuEventCreate(&done, CU_EVENT_DISABLE_TIMING));
  EXPECT_CUDA(cuEventRecord(done, own_stream));

  const mf::Stream other = device.stream();
  mf::cuda::wait(other, done);
  EXPECT_CUDA(cuEventDestroy(done));
  EXPECT_EQ(download(other, word), Words{2});
  EXPECT_EQ(download(stream, word), Words{2});  // the fill is not still to come
}

TEST_F(NativeCuda, AnAdoptedPointerIsFoundAndItsDropWaitsUnlessItHasAnOwner) {
  auto buffer = mf::cuda::adopt_buffer(device, own_words() + 4, 8);
  EXPECT_EQ(device.find_buffer(own_words() + 11).value().size(), 8 * sizeof(Word));
  EXPECT_FALSE(device.find_buffer(own_words() + 12));
  stream.fill(buffer, 1);
  buffer = {};
  EXPECT_EQ(cuda_double_counts().queued_commands, 0U);
  EXPECT_FALSE(device.find_buffer(own_words() + 4));

  const auto owner = std::make_shared<int>();
  stream.fill(mf::cuda::adopt_buffer(device, own_words(), n, owner), 2);
  EXPECT_EQ(owner.use_count(), 2);
  stream.sync();
  EXPECT_EQ(owner.use_count(), 1);
}

TEST_F(NativeCuda, AStreamsOwnerLastsUntilItsWorkIsDone) {
  const auto owner = std::make_shared<int>();
  const auto word = device.allocate<Word>(1);
  cuda_double_hold_stream(own_stream);
  mf::cuda::adopt_stream(device, own_stream, owner).fill(word, 1);
  device.trim();
  EXPECT_EQ(owner.use_count(), 2);
  cuda_double_release_stream(own_stream);
  EXPECT_CUDA(cuCtxSynchronize());
  device.trim();
  EXPECT_EQ(owner.use_count(), 1);
}

// The double counts any use of a destroyed stream as a violation.
TEST_F(NativeCuda, ADetachedOrDroppedStreamIsNeverTouchedAgain) {
  for (const bool detach : {true, false}) {
    CUstream native = nullptr;
    EXPECT_CUDA(cuStreamCreate(&native, CU_STREAM_NON_BLOCKING));
    mf::Stream adopted = mf::cuda::adopt_stream(device, native);
    auto buffer = upload(adopted, ramp(n));
    set_word(native, mf::cuda::pointer(adopted, buffer), 9);
    const mf::Event event = adopted.record();
    if (detach) {
      adopted.detach();
      EXPECT_FAILS(misuse, adopted.fill(buffer, 0), "detached");
    } else {
      adopted = {};
    }
    EXPECT_CUDA(cuStreamDestroy(native));
    event.wait();
    EXPECT_EQ(download(stream, buffer.first(2)), (Words{9, 1}));
    buffer = {};
    stream.fill(stream.allocate<Word>(n), 0);
    stream.sync();
    device.trim();
  }
}

TEST_F(NativeCuda, RefusesWhatItCannotAdopt) {
  const mf::Device second = mf::Device::open("cuda:1");
  EXPECT_EQ(mf::cuda::device_id(second), 1);
  Words on_host(n);
  EXPECT_FAILS(invalid_argument, mf::cuda::adopt_buffer(second, own_words(), n), "cuda:0", "cuda:1");
  EXPECT_FAILS(invalid_argument, mf::cuda::adopt_stream(second, own_stream), "context");
  EXPECT_FAILS(invalid_argument, mf::cuda::adopt_buffer(device, on_host.data(), n), "not CUDA device memory");
  EXPECT_FAILS(out_of_range, mf::cuda::adopt_buffer(device, own_words() + 1, n), "252");
  EXPECT_FAILS(out_of_range, mf::cuda::adopt_buffer(device, own_words(), SIZE_MAX / 2));
  EXPECT_TRUE(mf::cuda::adopt_buffer<const Word>(device, own_words(), n).as<Byte>().read_only());
  EXPECT_FAILS(invalid_argument, mf::cuda::stream(mf::Device::open("host").stream()), "host", "cuda");

  const mf::Stream per_thread = mf::cuda::adopt_stream(device, CU_STREAM_PER_THREAD);
  std::jthread([&] { EXPECT_FAILS(misuse, per_thread.sync(), "per-thread"); }).join();
  EXPECT_NO_THROW(per_thread.sync());
}

TEST_F(NativeCuda, AdoptsMemoryOfNoContextButNotOfAnotherOnTheSameDevice) {
  cuda_double_set_owner(own_memory, CudaDoubleOwner::no_context);
  stream.fill(mf::cuda::adopt_buffer(device, own_words(), n), 3);
  EXPECT_EQ(download(stream, mf::cuda::adopt_buffer(device, own_words(), n)), Words(n, 3));
  cuda_double_set_owner(own_memory, CudaDoubleOwner::other_context);
  EXPECT_FAILS(invalid_argument, mf::cuda::adopt_buffer(device, own_words(), n), "another context", "cuda:0");
}

TEST_F(NativeCuda, IsUsableFromC) { EXPECT_STREQ(round_trip_from_c(device.c_handle(), own_stream, own_memory), ""); }

TEST_F(NativeCuda, AKernelIsLoadedOnceForEachDevice) {
  const std::uint64_t before = cuda_double_calls("cuModuleLoadDataEx");
  {
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads) thread = std::jthread([&] { device.build(coordinates()); });
  }
  stream.launch(coordinates(), 1, Box{}, mf::Buffer<Word>());
  EXPECT_EQ(cuda_double_calls("cuModuleLoadDataEx"), before + 1);
  mf::Device::open("cuda:1").build(coordinates());
  EXPECT_EQ(cuda_double_calls("cuModuleLoadDataEx"), before + 2);
}

TEST_F(NativeCuda, AKernelThatFailedToLoadIsTriedAgain) {
  const mf::Kernel kernel = coordinates();
  cuda_double_fail("cuModuleLoadDataEx", CUDA_ERROR_OUT_OF_MEMORY, 0, 1);
  EXPECT_FAILS(out_of_memory, device.build(kernel));
  EXPECT_NO_THROW(device.build(kernel));
  const mf::Kernel cubin({.name = "coordinates", .cuda = std::string("\177ELF\2\1\1\0\0", 9)});
  EXPECT_FAILS(invalid_argument, device.build(cubin), "NO_BINARY_FOR_GPU", "cubin");
}

TEST_F(NativeCuda, GroupsAreChosenToCoverTheGridWithinCudasLimits) {
  for (const mf::Grid& grid :
       {mf::Grid(1), mf::Grid(4 * gib + 1), mf::Grid(1000, mib), mf::Grid(300, 70'000, 200'000)}) {
    stream.launch(coordinates(), grid, Box{}, mf::Buffer<Word>());
    stream.sync();
    for (std::size_t axis = 0; axis < 3; ++axis) {
      EXPECT_EQ(last_launch.grid[axis], (grid.size[axis] - 1) / last_launch.block[axis] + 1);
    }
  }
  EXPECT_FAILS(invalid_argument, stream.launch(coordinates(), {1, gib}, Box{}, mf::Buffer<Word>()), "cannot run");
}

TEST_F(NativeCuda, LocalMemoryArgumentsAddUpToDynamicSharedMemory) {
  stream.launch(reverse_groups(), 1, mf::LocalMemory{4}, mf::Buffer<Word>(), mf::LocalMemory{64 * kib});
  stream.sync();
  EXPECT_EQ(last_launch.shared_bytes, 16 + 64 * kib);
}

}  // namespace
