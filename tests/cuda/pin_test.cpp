// Pins and imports as the CUDA driver sees them.
#include <cuda.h>

#include <memferry/interop/cuda.hpp>

#include "conformance/pin_model.hpp"
#include "conformance/pin_system.hpp"
#include "cuda_double/control.hpp"

namespace {

class PinsOnCuda : public OpenDevice {
 protected:
  PinsOnCuda() : OpenDevice("cuda:0") { cuda_double_reset(); }
  ~PinsOnCuda() override {
    cuda_double_reset();
    EXPECT_EQ(cuda_double_take_violations(), 0U);
  }

  /// Some attributes are read when the device opens.
  void reopen_with(CUdevice_attribute attribute, int value) {
    stream = {};
    device = {};
    cuda_double_set_attribute(cuda_double_all_devices, attribute, value);
    device = mf::Device::open("cuda:0");
    stream = device.stream();
  }

  /// Runs one driver call of the application's.
  template <class Call>
  void as_application(Call call) const {
    cuCtxPushCurrent(mf::cuda::context(device));
    EXPECT_EQ(call(), CUDA_SUCCESS);
    cuCtxPopCurrent(nullptr);
  }

  template <class Host>
  void expect_round_trip(const Host& host, std::span<Byte> memory) {
    const Bytes sent = random_bytes(memory.size(), ++seed_);
    std::ranges::copy(sent, memory.begin());
    const auto on_device = device.allocate<Byte>(sent.size());
    stream.copy(host, on_device);
    stream.sync();
    std::memset(memory.data(), 0, memory.size());
    stream.copy(on_device, host);
    stream.sync();
    EXPECT_TRUE(same_bytes(memory, sent));
  }
  void expect_round_trip(const mf::Buffer<Byte>& pin) { expect_round_trip(pin, pin.span()); }
  void expect_round_trip(std::span<Byte> memory) { expect_round_trip(memory, memory); }

  MappedPages pages{16 * page};
  Byte* const p = pages.data();

 private:
  std::uint64_t seed_ = 0;
};
using ImportsOnCuda = PinsOnCuda;

TEST_F(PinsOnCuda, OfOneRangeCostOneRegistrationWhichOutlivesItsDevice) {
  auto first = mf::Device::open("cuda:1").pin(pages.span(3, 1000));
  auto second = device.pin(pages.span(3, 1000));
  EXPECT_EQ(cuda_double_counts().registered_bytes, 1000U);
  first = {};
  EXPECT_EQ(stream.copy(second, device.allocate<Byte>(1000)).route, mf::Route::driver);
  second = {};
  EXPECT_EQ(cuda_double_calls("cuMemHostRegister"), 1U);
  EXPECT_EQ(cuda_double_calls("cuMemHostUnregister"), 1U);
}

TEST_F(PinsOnCuda, InsideAPinOrAnAllocationCostNoDriverCall) {
  const auto outer = device.pin(pages.span());
  const auto block = device.allocate<Byte>(page, mf::Memory::pinned);
  const auto calls = cuda_double_calls(nullptr);
  EXPECT_TRUE(device.pin(pages.span(1, 2)).locked() && device.pin(block.span().subspan(1)).locked());
  EXPECT_EQ(cuda_double_calls(nullptr), calls);
}

TEST_F(PinsOnCuda, GiveTheDriversDeviceAddressInEveryPiece) {
  const MappedPages big(4 * mib);
  cuda_double_set_max_registration(mib);
  const auto pin = device.pin(big.span(5));
  for (Byte* const address : {big.data() + 7, big.data() + 3 * mib + 1}) {
    CUdeviceptr expected = 0;
    as_application([&] { return cuMemHostGetDevicePointer(&expected, address, 0); });
    EXPECT_EQ(device.find_pinned(address)->device_address, expected);
  }
  expect_round_trip(pin);
  expect_round_trip(big.span(mib - 9, 20));
}

TEST_F(PinsOnCuda, AreUndoneWhenAPieceFailsForGood) {
  const MappedPages big(64 * mib);
  cuda_double_set_max_registration(16 * mib);
  for (const CUresult error : {CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_UNKNOWN}) {
    const auto undone = cuda_double_calls("cuMemHostUnregister");
    cuda_double_fail("cuMemHostRegister", error, 4, cuda_double_forever);  // 64 and 32 MiB are too large
    EXPECT_FAILS(driver, device.pin(big.span()), "cuMemHostRegister");
    EXPECT_EQ(cuda_double_calls("cuMemHostUnregister"), undone + 2);
    EXPECT_EQ(cuda_double_counts().registrations, 0U);
    EXPECT_EQ(device.stats().pinned, mf::MemoryStats{});
  }
}

TEST_F(PinsOnCuda, UseAndNeverReleaseWhatTheApplicationRegistered) {
  const auto theirs = pages.span(5 * page + 100, 3 * page);
  as_application([&] { return cuMemHostRegister(theirs.data(), theirs.size(), CU_MEMHOSTREGISTER_DEVICEMAP); });
  const mf::PinInfo about = device.find_pinned(&theirs[77]).value();
  EXPECT_TRUE(about.foreign && about.locked && about.base == theirs.data() && about.size == theirs.size());
  EXPECT_EQ(stream.copy(theirs, device.allocate<Byte>(theirs.size())).route, mf::Route::driver);
  // The same range, then ranges that start in it, end in it and enclose it.
  for (const auto range : {theirs, pages.span(6 * page), pages.span(0, 6 * page), pages.span()}) {
    expect_round_trip(range);
    expect_round_trip(device.borrow(range));
    const auto pin = device.pin(range);
    EXPECT_TRUE(pin.locked() && device.find_pinned(p + 6 * page - 1 + (range.data() > theirs.data()))->foreign);
    expect_round_trip(pin);
  }
  as_application([&] { return cuMemHostUnregister(theirs.data()); });
  EXPECT_FALSE(device.find_pinned(theirs.data()));
}

TEST_F(PinsOnCuda, TakeTheApplicationsHostAllocationsAndManagedMemory) {
  void* pinned = nullptr;
  CUdeviceptr managed = 0;
  as_application([&] { return cuMemHostAlloc(&pinned, page, 0); });
  as_application([&] { return cuMemAllocManaged(&managed, page, CU_MEM_ATTACH_GLOBAL); });
  expect_round_trip(
      device.pin(std::span(static_cast<Byte*>(pinned) + 1, 100), {.require_locked = true, .foreign = true}));
  expect_round_trip(device.pin(std::span(reinterpret_cast<Byte*>(managed), 100)));
  as_application([&] { return cuMemFreeHost(pinned); });
  as_application([&] { return cuMemFree(managed); });
}

TEST_F(PinsOnCuda, ThatAreDeclaredButUnknownToTheDriverKeepStreamOrder) {
  const auto declared = device.pin(pages.span(), {.foreign = true});
  EXPECT_FALSE(declared.locked());
  const auto on_device = device.allocate<Byte>(declared.size());
  stream.fill(declared, 5);
  stream.copy(declared, on_device);
  EXPECT_TRUE(all_bytes_are(download(stream, on_device), 5));
}

TEST_F(PinsOnCuda, OnOnePageStayRightWhereTheDriverRoundsToPages) {
  cuda_double_set_ranges(CudaDoubleRanges::page_rounded);
  auto first = device.pin(pages.span(page + 16, 80));
  EXPECT_FALSE(device.find_pinned(p + page));
  expect_round_trip(pages.span(100, 2 * page));
  const auto before = device.pin(pages.span(0, page + 16));
  const auto after = device.pin(pages.span(page + 96, 2 * page));
  EXPECT_FALSE(device.find_pinned(p + page + 96)->why_unlocked.empty());
  EXPECT_TRUE(device.find_pinned(p)->locked && device.find_pinned(p + 2 * page)->locked);
  expect_round_trip(before);
  const auto on_device = device.allocate<Byte>(after.size());
  stream.copy(after, on_device);
  first = {};
  expect_round_trip(after);
}

TEST_F(PinsOnCuda, OfReadOnlyMemorySayWhyADeviceCannotRegisterIt) {
  const ReadOnlyFile file(random_bytes(page));
  for (const int supported : {0, 1}) {
    reopen_with(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, supported);
    const auto pin = device.pin(file.span());
    EXPECT_EQ(device.find_pinned(file.span().data())->why_unlocked.find("read-only") == std::string_view::npos,
              supported);
    EXPECT_EQ(stream.copy(pin, device.allocate<Byte>(page)).route, supported ? mf::Route::driver : mf::Route::staged);
  }
}

TEST_F(PinsOnCuda, OfAFileThatTheSystemWillNotPinWorkUnlockedAndSayWhy) {
  const MappedPages mapping(3 * mib);
  std::string name = testing::TempDir() + "pinned-XXXXXX";
  const int file = mkstemp(name.data());
  ASSERT_EQ(ftruncate(file, 3 * mib), 0);
  ASSERT_EQ(mmap(mapping.data(), 3 * mib, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0), mapping.data());
  close(file);
  unlink(name.c_str());
  EXPECT_FAILS(unsupported, device.pin(mapping.span(), {.require_locked = true}), "shared or read-only mapping");
  const auto pin = device.pin(mapping.span());
  EXPECT_FALSE(pin.locked());
  expect_round_trip(pin);
}

TEST_F(PinsOnCuda, WorkUnlockedWhereTheOperatingSystemRefusesTheDriver) {
  cuda_double_fail("cuMemHostRegister", CUDA_ERROR_OPERATING_SYSTEM, 0, cuda_double_forever);
  const auto pin = device.pin(pages.span());
  EXPECT_NE(device.find_pinned(p)->why_unlocked.find("operating system"), std::string_view::npos);
  expect_round_trip(pin);
}

TEST_F(PinsOnCuda, WorkUnlockedOnADriverWithoutRegistration) {
  reopen_with(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 0);
  EXPECT_FAILS(unsupported, device.pin(pages.span(), {.require_locked = true}), "cannot register");
  const auto pin = device.pin(pages.span());
  EXPECT_FALSE(pin.locked());
  expect_round_trip(pin);
  const auto block = device.allocate<Byte>(100, {.memory = mf::Memory::pinned, .require_locked = true});
  expect_round_trip(block);
  EXPECT_FALSE(device.find_pinned(block.span().data() + 100));
  EXPECT_FAILS(import_refused, device.import_host(pages.span(), {.assume_shared = true}), "cannot register");
}

TEST_F(PinsOnCuda, AreAllocatedBeyondTheDevicesMemoryOnResidentLargePages) {
  cuda_double_set_total_memory(0, mib);
  reopen_with(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1);
  ASSERT_EQ(device.info().memory_bytes, mib);
  const auto block = device.allocate<Byte>(6 * mib, mf::Memory::pinned);
  EXPECT_EQ(cuda_double_counts().registered_bytes, 6 * mib);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block.span().data()) % (2 * mib), 0U);
  Bytes resident(6 * mib / page);
  ASSERT_EQ(mincore(block.span().data(), 6 * mib, resident.data()), 0);
  EXPECT_TRUE(all_bytes_are(resident, 1));
}

TEST_F(PinsOnCuda, AtRandomRegisterExactlyTheBytesOfTheModel) {
  PinModel(stream, 5).run(1500, [this](Byte*, const PinModel::Entries& entries) {
    std::size_t bytes = 0;
    for (const auto& [begin, entry] : entries) bytes += entry.end - begin;
    EXPECT_EQ(cuda_double_counts().registered_bytes - device.stats().staging_bytes, bytes);
  });
}

TEST_F(ImportsOnCuda, AreMappedRegisteredMemoryThatKernelsWriteInPlace) {
  const auto write = [](const CudaDoubleLaunch* launch, void*) {
    const auto address = *static_cast<std::uint64_t*>(launch->params[0]);
    if (void* byte = launch->translate(launch, address, 1, CudaDoubleAccess::write)) *static_cast<Byte*>(byte) = 9;
  };
  cuda_double_define_kernel("write_nine", write, nullptr);
  const mf::Kernel kernel(
      {.name = "write_nine",
       .cuda = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry write_nine(.param .u64 at) { ret; }"});
  auto bound = device.import_host(pages.span(3, 100));
  stream.launch(kernel, 1, bound.drop_front(10));
  EXPECT_EQ(stream.fetch(bound).route, mf::Route::none);
  bound = {};
  EXPECT_EQ(p[13], 9);
  EXPECT_EQ(cuda_double_calls("cuMemAlloc") + cuda_double_counts().registrations, 0U);
}

TEST_F(ImportsOnCuda, PreferATwinExceptOnAnIntegratedDevice) {
  for (const int integrated : {0, 1}) {
    reopen_with(CU_DEVICE_ATTRIBUTE_INTEGRATED, integrated);
    const auto calls = cuda_double_calls(nullptr);
    EXPECT_FALSE(device.check_import(pages.span()));
    EXPECT_EQ(cuda_double_calls(nullptr), calls);
    EXPECT_EQ(device.import_host(pages.span(), {.sharing = mf::Sharing::prefer}).zero_copy(), integrated);
  }
}

TEST_F(ImportsOnCuda, OverSeveralRegistrationsNeedOneRangeOfDeviceAddresses) {
  for (const int same_addresses : {0, 1}) {
    reopen_with(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, same_addresses);
    const auto part = device.pin(pages.span(page, 10));
    if (same_addresses == 0) {
      EXPECT_FAILS(import_refused, device.import_host(pages.span()), "address");
      EXPECT_EQ(cuda_double_counts().registrations, 1U);
      continue;
    }
    const auto bound = device.import_host(pages.span());
    const auto on_device = device.allocate<Byte>(bound.size());
    stream.fill(bound, 6);
    stream.copy(bound, on_device);
    EXPECT_TRUE(all_bytes_are(download(stream, on_device), 6));
  }
}

}  // namespace
