// Allocations, registrations, pointer queries and copies.
#include <sys/mman.h>
#include <unistd.h>

#include <vector>

#include "fixture.hpp"

namespace {

using Memory = DoubleTest;

class Registration : public DoubleTest {
 protected:
  Registration()
      : pages(static_cast<unsigned char*>(
            mmap(nullptr, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {}
  ~Registration() override { munmap(pages, 2 * page); }

  void TearDown() override {
    if (!last_page_unmapped) unmap_last_page();
    DoubleTest::TearDown();
  }

  void unmap_last_page() { last_page_unmapped = munmap(pages + 2 * page, page) == 0; }

  const std::size_t page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  unsigned char* pages;
  bool last_page_unmapped = false;
};

TEST_F(Memory, TheHostCannotReadADeviceAddress) {
  // The kernel does the reading, so the fault comes back as an error.
  int ends[2] = {};
  ASSERT_EQ(pipe(ends), 0);
  EXPECT_EQ(write(ends[1], reinterpret_cast<void*>(device), 1), -1);
  EXPECT_EQ(errno, EFAULT);
  close(ends[0]);
  close(ends[1]);
}

TEST_F(Memory, AllocationsHoldJunkAndAreAlignedNoMoreThanPromised) {
  constexpr std::size_t large = std::size_t{5} << 30;
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAlloc(&address, large));
  EXPECT_EQ(address % 512, 256U);
  for (const CUdeviceptr source : {device, address, address + large - 1}) {
    unsigned char byte = 0;
    EXPECT_OK(cuMemcpyDtoH(&byte, source, 1));
    EXPECT_EQ(byte, junk);
  }
}

TEST_F(Memory, AllocationRefusesZeroAndExcess) {
  CUdeviceptr address = 0;
  std::size_t free_bytes = 0;
  std::size_t total = 0;
  cuda_double_set_total_memory(0, 1000);
  EXPECT_OK(cuMemGetInfo(&free_bytes, &total));
  EXPECT_EQ(free_bytes, 1000 - size);
  EXPECT_EQ(cuMemAlloc(&address, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemAlloc(&address, free_bytes + 1), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cuMemAlloc(&address, free_bytes));
}

TEST_F(Memory, FreeingNeedsTheBaseAndTheMatchingFunction) {
  EXPECT_EQ(cuMemFree(device + 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemFree(address_of(pinned)), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemHostUnregister(pinned), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemFree(device));
  EXPECT_EQ(cuMemFree(device), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Memory, ManagedMemoryIsSharedWithTheHost) {
  CUdeviceptr managed = 0;
  ASSERT_EQ(cuMemAllocManaged(&managed, 6, CU_MEM_ATTACH_GLOBAL), CUDA_SUCCESS);
  EXPECT_OK(cuMemsetD16Async(managed, 0x1234, 3, stream));
  EXPECT_OK(cuStreamSynchronize(stream));
  EXPECT_EQ(reinterpret_cast<std::uint16_t*>(managed)[2], 0x1234);
  cuda_double_set_attribute(0, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 0);
  EXPECT_EQ(cuMemAllocManaged(&managed, 6, CU_MEM_ATTACH_GLOBAL), CUDA_ERROR_NOT_SUPPORTED);
}

TEST_F(Memory, QueuedWorkOnFreedMemoryFaultsEvenIfTheAddressIsReused) {
  CUdeviceptr again = 0;
  EXPECT_OK(cuMemsetD8Async(device, 0, size, stream));
  EXPECT_OK(cuMemFree(device));
  EXPECT_OK(cuMemAlloc(&again, size));
  EXPECT_EQ(again, device);
  expect_fault(stream);
}

TEST_F(Memory, FreeingUnderWorkThatNeverRunsIsStillAViolation) {
  EXPECT_OK(queue_write(stream, 0));
  EXPECT_OK(cuMemFreeHost(pinned));
  EXPECT_OK(cuDevicePrimaryCtxRelease(0));
  EXPECT_EQ(cuda_double_take_violations(), 1U);
  EXPECT_OK(cuDevicePrimaryCtxRetain(&context, 0));
}

TEST_F(Memory, AFreeWaitsForEveryStreamOnlyIfAskedTo) {
  for (const bool waits : {false, true}) {
    cuda_double_set_frees_wait(waits);
    CUdeviceptr unrelated = 0;
    EXPECT_OK(cuMemAlloc(&unrelated, size));
    EXPECT_OK(queue_write(stream, 0));
    EXPECT_OK(cuMemFree(unrelated));
    EXPECT_EQ(pinned[0], waits ? 1 : junk);
  }
}

TEST_F(Memory, AnAllocationOfAnotherContextIsOutOfReach) {
  CUcontext owner = context;
  cuda_double_set_owner(device, CudaDoubleOwner::no_context);
  EXPECT_OK(cuPointerGetAttribute(static_cast<void*>(&owner), CU_POINTER_ATTRIBUTE_CONTEXT, device));
  EXPECT_EQ(owner, nullptr);
  cuda_double_set_owner(device, CudaDoubleOwner::other_context);
  EXPECT_OK(cuPointerGetAttribute(static_cast<void*>(&owner), CU_POINTER_ATTRIBUTE_CONTEXT, device));
  EXPECT_TRUE(owner != nullptr && owner != context);
  EXPECT_EQ(cuMemsetD8Async(device, 0, 1, stream), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Memory, CopiesAndFillsRefuseBadRanges) {
  EXPECT_EQ(cuMemcpyHtoDAsync(device + 1, pinned, size, stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoHAsync(reinterpret_cast<void*>(device), device + 8, 1, stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyAsync(address_of(pinned), device + size, 1, stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32Async(device + 2, 0, 1, stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32Async(device, 0, size / 4 + 1, stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemcpyHtoDAsync(device + size, nullptr, 0, stream));
}

TEST_F(Memory, AnOverlappingCopyIsAViolation) {
  EXPECT_OK(cuMemcpyDtoDAsync(device, device + 8, 8, stream));
  EXPECT_EQ(cuda_double_violations(), 0U);
  EXPECT_OK(cuMemcpyDtoDAsync(device, device + 7, 8, stream));
  EXPECT_EQ(cuda_double_take_violations(), 1U);
}

TEST_F(Memory, APeerCopyNeedsTheRightContextsButNoPeerAccess) {
  CUdeviceptr remote = 0;
  EXPECT_OK(cuCtxSetCurrent(peer));
  EXPECT_OK(cuMemAlloc(&remote, 1));
  EXPECT_OK(cuMemsetD8Async(device, 7, 1, stream));
  EXPECT_EQ(cuMemcpyPeerAsync(remote, context, device, peer, 1, stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemcpyPeerAsync(remote, peer, device, context, 1, stream));
  EXPECT_OK(cuStreamSynchronize(stream));
  EXPECT_OK(cuMemcpyDtoH(pinned, remote, 1));
  EXPECT_EQ(pinned[0], 7);
}

TEST_F(Memory, AnEarlyPageableCopyReadsDuringTheCallAndWaitsToWrite) {
  cuda_double_set_pageable(CudaDoublePageable::early);
  int source = 1;
  int target = 0;
  EXPECT_OK(cuLaunchHostFunc(stream, [](void* value) { *static_cast<int*>(value) = 2; }, &source));
  EXPECT_OK(cuMemcpyHtoDAsync(device, &source, sizeof source, stream));
  EXPECT_OK(cuMemcpyDtoHAsync(&target, device, sizeof target, stream));
  EXPECT_EQ(target, 1);
}

TEST_F(Memory, ALatePageableCopyTouchesBothEndsInStreamOrder) {
  cuda_double_set_pageable(CudaDoublePageable::late);
  int source = 1;
  int target = 0;
  EXPECT_OK(cuMemcpyHtoDAsync(device, &source, sizeof source, stream));
  EXPECT_OK(cuMemcpyDtoHAsync(&target, device, sizeof target, stream));
  source = 2;
  EXPECT_EQ(target, 0);
  EXPECT_OK(cuStreamSynchronize(stream));
  EXPECT_EQ(target, 2);
}

TEST_F(Memory, ASynchronousPageableUploadRacesWithNonBlockingStreams) {
  const unsigned char source = 1;
  EXPECT_OK(cuMemcpyHtoD(device, &source, 1));
  EXPECT_OK(cuMemcpyDtoHAsync(pinned, device, 1, stream));
  EXPECT_OK(cuStreamSynchronize(stream));
  EXPECT_EQ(pinned[0], junk);
  EXPECT_OK(cuMemcpyDtoH(pinned, device, 1));
  EXPECT_EQ(pinned[0], 1);
}

TEST_F(Memory, PointerQueriesDescribeTheEnclosingAllocationOrLeaveItUnwritten) {
  unsigned type = 9;
  CUdeviceptr start = 9;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR};
  void* outputs[] = {&type, &start};
  EXPECT_EQ(cuPointerGetAttribute(&type, names[0], address_of(&start)), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuPointerGetAttributes(2, names, outputs, address_of(&start)));
  EXPECT_EQ(type, 0U);
  EXPECT_EQ(start, 9U);
  EXPECT_OK(cuPointerGetAttributes(2, names, outputs, device + 5));
  EXPECT_EQ(type, 2U);
  EXPECT_EQ(start, device);
}

TEST_F(Registration, OnlySharedBytesConflict) {
  EXPECT_OK(cuMemHostRegister(pages + 3, 10, 0));
  EXPECT_OK(cuMemHostRegister(pages + 13, 10, 0));
  EXPECT_EQ(cuMemHostRegister(pages + 4, 1, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  EXPECT_EQ(cuMemHostRegister(pages, page, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  EXPECT_EQ(cuMemHostUnregister(pages + 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemHostUnregister(pages), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

TEST_F(Registration, SharedPagesConflictWhenRangesAreRounded) {
  cuda_double_set_ranges(CudaDoubleRanges::page_rounded);
  std::size_t extent = 0;
  EXPECT_OK(cuMemHostRegister(pages + 3, 10, 0));
  EXPECT_EQ(cuMemHostRegister(pages + 13, 10, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  EXPECT_OK(cuPointerGetAttribute(&extent, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address_of(pages + 3)));
  EXPECT_EQ(extent, page);
  EXPECT_OK(cuMemHostUnregister(pages + 3));
}

TEST_F(Registration, RefusesEmptyUnmappedOversizedAndDriverMemory) {
  unmap_last_page();
  EXPECT_EQ(cuMemHostRegister(pages, 3 * page, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemHostRegister(pages, 0, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemHostRegister(pinned, 1, 0), CUDA_ERROR_INVALID_VALUE);
  cuda_double_set_max_registration(page);
  EXPECT_EQ(cuMemHostRegister(pages, page + 1, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemHostRegister(pages, page, 0));
}

TEST_F(Registration, ReadOnlyPagesNeedTheFlagWhichNeedsSupportAndForbidsWrites) {
  ASSERT_EQ(mprotect(pages + page, page, PROT_READ), 0);
  EXPECT_EQ(cuMemHostRegister(pages, 2 * page, 0), CUDA_ERROR_INVALID_VALUE);
  cuda_double_set_attribute(0, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 0);
  EXPECT_EQ(cuMemHostRegister(pages, 2 * page, CU_MEMHOSTREGISTER_READ_ONLY), CUDA_ERROR_NOT_SUPPORTED);
  cuda_double_set_attribute(0, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 1);
  EXPECT_OK(cuMemHostRegister(pages, 2 * page, CU_MEMHOSTREGISTER_READ_ONLY));
  EXPECT_OK(cuMemcpyHtoD(device, pages, size));
  EXPECT_EQ(cuMemcpyDtoH(pages, device, size), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Registration, ASharedMappingOfAFileRegistersForReadingOnly) {
  std::string name = testing::TempDir() + "registered-XXXXXX";
  const int file = mkstemp(name.data());
  ASSERT_EQ(ftruncate(file, size), 0);
  ASSERT_EQ(mmap(pages, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0), pages);
  close(file);
  unlink(name.c_str());
  EXPECT_EQ(cuMemHostRegister(pages, size, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemHostRegister(pages, size, CU_MEMHOSTREGISTER_READ_ONLY));
}

TEST_F(Registration, ACopyCannotCrossAnEdge) {
  EXPECT_OK(cuMemHostRegister(pages + 8, 8, 0));
  EXPECT_OK(cuMemHostRegister(pages + 16, 8, 0));
  for (const int start : {4, 12, 20}) EXPECT_EQ(cuMemcpyHtoD(device, pages + start, 8), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyHtoD(device, pages, 32), CUDA_ERROR_INVALID_VALUE);
  for (const int start : {0, 8, 16, 24}) EXPECT_OK(cuMemcpyHtoD(device, pages + start, 8));
}

TEST_F(Registration, TheDeviceAddressDiffersIfAnyDeviceNeedsThat) {
  CUdeviceptr mapped = 0;
  cuda_double_set_attribute(1, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 0);
  EXPECT_OK(cuMemHostRegister(pages, 8, CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE));
  EXPECT_OK(cuMemHostGetDevicePointer(&mapped, pages + 3, 0));
  EXPECT_NE(mapped, address_of(pages + 3));
  EXPECT_OK(cuCtxSetCurrent(peer));
  EXPECT_EQ(cuMemsetD8Async(address_of(pages), 7, 1, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemsetD8Async(mapped, 7, 1, nullptr));
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(pages[3], 7);
}

TEST_F(Registration, ADeviceAddressNeedsDeviceMapAndElsewherePortable) {
  CUdeviceptr mapped = 0;
  EXPECT_OK(cuMemHostRegister(pages, 8, 0));
  EXPECT_EQ(cuMemHostGetDevicePointer(&mapped, pages, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemHostRegister(pages + 8, 8, CU_MEMHOSTREGISTER_DEVICEMAP));
  EXPECT_OK(cuMemHostGetDevicePointer(&mapped, pages + 8, 0));
  EXPECT_OK(cuCtxSetCurrent(peer));
  EXPECT_EQ(cuMemHostGetDevicePointer(&mapped, pages + 8, 0), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Registration, UnregisteringUnderQueuedWorkFaults) {
  EXPECT_OK(cuMemHostRegister(pages, size, 0));
  EXPECT_OK(cuMemcpyHtoDAsync(device, pages, size, stream));
  EXPECT_OK(cuMemHostUnregister(pages));
  expect_fault(stream);
}

TEST_F(Registration, UnmappingUnderQueuedWorkFaults) {
  EXPECT_OK(cuMemHostRegister(pages + 2 * page, size, 0));
  EXPECT_OK(cuMemcpyHtoDAsync(device, pages + 2 * page, size, stream));
  unmap_last_page();
  expect_fault(stream);
}

TEST_F(Registration, AHundredThousandCanBeLiveAtOnce) {
  std::vector<char> bytes(100'000);
  for (char& byte : bytes) ASSERT_EQ(cuMemHostRegister(&byte, 1, 0), CUDA_SUCCESS);
  EXPECT_EQ(cuda_double_counts().registered_bytes, bytes.size());
  for (char& byte : bytes) ASSERT_EQ(cuMemHostUnregister(&byte), CUDA_SUCCESS);
}

}  // namespace
