// Pinning the user's own memory.
#include <sys/wait.h>

#include <thread>

#include "conformance/pin_system.hpp"

namespace {

class Pins : public EveryDevice {
 protected:
  mf::PinInfo found(const void* address) const { return device.find_pinned(address).value(); }
  std::size_t live() const { return device.stats().pinned.live; }

  /// Moves new bytes from `memory` to the device and back, through `host`: that memory as a Buffer or as a range.
  template <class Host>
  void expect_round_trip(const Host& host, std::span<Byte> memory) {
    const Bytes sent = random_bytes(memory.size(), ++seed_);
    std::ranges::copy(sent, memory.begin());
    const auto on_device = device.allocate<Byte>(sent.size());
    stream.copy(host, on_device);
    EXPECT_TRUE(same_bytes(download(stream, on_device), sent));
    std::memset(memory.data(), 0, memory.size());
    stream.copy(on_device, host);
    stream.sync();
    EXPECT_TRUE(same_bytes(memory, sent));
  }
  void expect_round_trip(const mf::Buffer<Byte>& pin) { expect_round_trip(pin, pin.span()); }

  MappedPages pages{8 * page};
  Byte* const p = pages.data();

 private:
  std::uint64_t seed_ = 0;
};

TEST_F(Pins, AreFoundFromEveryAddressInsideAndFromNoneOutside) {
  auto pin = device.pin(pages.span(100, 2 * page));
  EXPECT_EQ(pin.span().data(), p + 100);
  EXPECT_EQ(pin.memory(), mf::Memory::pinned);
  const std::uint64_t first = found(p + 100).device_address;
  EXPECT_EQ(first == 0, info.backend == mf::Backend::opencl);
  for (const std::size_t at : {0UL, 1UL, page, 2 * page - 1}) {
    const mf::PinInfo about = found(p + 100 + at);
    EXPECT_EQ(about.base, p + 100);
    EXPECT_EQ(about.size, 2 * page);
    EXPECT_EQ(about.users, 1U);
    EXPECT_EQ(about.device_address, first == 0 ? 0 : first + at);
    EXPECT_TRUE(about.locked && about.why_unlocked.empty() && !about.foreign && !about.read_only);
  }
  EXPECT_FALSE(device.find_pinned(p + 99) || device.find_pinned(p + 100 + 2 * page) || device.find_pinned(nullptr));
  EXPECT_EQ(live(), 2 * page);
  pin = {};
  EXPECT_FALSE(device.find_pinned(p + 100));
  EXPECT_EQ(device.stats().pinned.reserved, 0U);
}

TEST_F(Pins, AreCountedPerCallSoThatNobodyReleasesAnothers) {
  auto first = device.pin(pages.span());
  auto second = device.pin(pages.span());
  auto part = second.slice(1, page);
  EXPECT_EQ(found(p).users, 2U);
  EXPECT_EQ(live(), 8 * page);
  first = second = {};
  EXPECT_EQ(found(p).users, 1U);
  EXPECT_EQ(is_mlocked(p + 7 * page), uses_mlock(info));
  expect_round_trip(part);
  part = {};
  EXPECT_FALSE(device.find_pinned(p) || is_mlocked(p));
}

TEST_F(Pins, ThatOverlapOrEncloseOthersAddOnlyTheGaps) {
  auto inner = device.pin(pages.span(page + 5, page));
  auto overlapping = device.pin(pages.span(2 * page, 2 * page));
  EXPECT_EQ(found(p + 3 * page).base, p + 2 * page + 5);
  EXPECT_EQ(live(), 3 * page - 5);
  auto enclosing = device.pin(pages.span());
  EXPECT_EQ(found(p + 2 * page).users, 3U);
  EXPECT_EQ(live(), 8 * page);
  EXPECT_TRUE(enclosing.locked());
  expect_round_trip(enclosing);
  enclosing = inner = {};
  EXPECT_EQ(found(p + page + 5).size, page) << "a registration stays whole";
  EXPECT_FALSE(device.find_pinned(p) || device.find_pinned(p + 4 * page));
  expect_round_trip(overlapping);
}

TEST_F(Pins, OnOnePageDoNotUnlockEachOther) {
  std::memset(p, 0x5A, page);
  auto first = device.pin(pages.span(16, 80));
  auto second = device.pin(pages.span(96, 20));
  first = {};
  EXPECT_TRUE(found(p + 96).locked);
  EXPECT_EQ(is_mlocked(p), uses_mlock(info));
  expect_round_trip(second);
  EXPECT_TRUE(all_bytes_are(pages.span(0, 96), 0x5A));
  EXPECT_TRUE(all_bytes_are(pages.span(116, page - 116), 0x5A));
  second = {};
  EXPECT_FALSE(is_mlocked(p));
}

TEST_F(Pins, LeaveCopiesAcrossTheirSeamsExact) {
  const MappedPages big(12 * mib);
  const auto low = device.pin(big.span(0, 4 * mib));
  const auto high = device.pin(big.span(4 * mib, 4 * mib));
  const auto across = big.span(3 * mib, 6 * mib);
  expect_round_trip(across, across);
  expect_round_trip(device.borrow(across));
  const auto few = big.span(8 * mib - 3, 7);
  expect_round_trip(few, few);
  EXPECT_TRUE(all_bytes_are(big.span(3 * mib - page, page), 0));
  EXPECT_TRUE(all_bytes_are(big.span(9 * mib, page), 0));
}

TEST_F(Pins, NeverUnlockWhatTheApplicationLocked) {
  if (!uses_mlock(info)) GTEST_SKIP() << "mlock does not pin for this driver";
  ASSERT_TRUE(mlock_raw(pages.span(2 * page, 2 * page)));
  auto pin = device.pin(pages.span(10, 6 * page));
  EXPECT_TRUE(pin.locked() && found(p + 2 * page).foreign && !found(p + page).foreign && !found(p + 4 * page).foreign);
  EXPECT_EQ(live(), 4 * page);
  expect_round_trip(pin);
  pin = {};
  for (std::size_t i = 0; i < 8; ++i) EXPECT_EQ(is_mlocked(p + i * page), i == 2 || i == 3) << i;
}

TEST_F(Pins, ThatAreDeclaredAreEnteredAndWithdrawnButNeverLocked) {
  auto declared = device.pin(pages.span(), {.foreign = true});
  EXPECT_TRUE(found(p + 9).foreign);
  EXPECT_FALSE(is_mlocked(p));
  EXPECT_EQ(live(), 0U);
  expect_round_trip(declared);
  declared = {};
  EXPECT_FALSE(device.find_pinned(p + 9));
}

TEST_F(Pins, DoNotGoStaleWhenAnAddressIsMappedAgain) {
  const MappedPages place(2 * mib);
  const auto on_device = device.allocate<Byte>(2 * mib);
  for (const Byte value : {Byte{0xAA}, Byte{0xBB}}) {
    ASSERT_EQ(mmap(place.data(), 2 * mib, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
              place.data());
    std::memset(place.data(), value, 2 * mib);
    const auto pin = device.pin(place.span());
    EXPECT_EQ(is_mlocked(place.data()), uses_mlock(info));
    stream.copy(pin, on_device);
    EXPECT_TRUE(all_bytes_are(download(stream, on_device), value));
  }
}

TEST_F(Pins, OfAReadOnlyFileUploadAndRefuseEveryWrite) {
  const Bytes contents = random_bytes(2'630'912);
  const ReadOnlyFile file(contents);
  const auto pin = device.pin(file.span());
  const mf::PinInfo about = found(file.span().data());
  EXPECT_TRUE(about.read_only && pin.read_only());
  EXPECT_EQ(about.locked, about.why_unlocked.empty());
  const auto on_device = device.allocate<Byte>(contents.size());
  stream.copy(pin, on_device);
  EXPECT_TRUE(same_bytes(download(stream, on_device), contents));
  EXPECT_EQ(
      mfy_download(stream.c_handle(), on_device.c_handle(), file.span().data(), contents.size(), nullptr, nullptr),
      MFY_ERROR_READ_ONLY);
  EXPECT_EQ(mfy_copy(stream.c_handle(), on_device.c_handle(), pin.c_handle(), nullptr, nullptr), MFY_ERROR_READ_ONLY);
  EXPECT_FAILS(read_only, stream.fill(pin, 1));
  EXPECT_FAILS(read_only, stream.map(pin));
  EXPECT_FAILS(read_only, stream.copy(on_device, device.borrow(file.span())));
  EXPECT_FAILS(read_only, stream.fill(device.borrow(file.span()), 1));
  EXPECT_FAILS(read_only, stream.native(device.borrow(file.span())));
  if (info.backend != mf::Backend::host) return;
  const mf::Kernel clear({.name = "clear", .host = [](const mf::Grid&, std::span<Byte> bytes) { bytes[0] = 0; }});
  EXPECT_FAILS(read_only, stream.launch(clear, 1, device.borrow(file.span())));
}

TEST_F(Pins, AcrossAChangeOfProtectionLeaveTheWritablePartWritable) {
  ASSERT_EQ(mprotect(p + 4 * page, page, PROT_READ), 0);
  const auto all = device.pin(pages.span());
  EXPECT_TRUE(all.read_only());
  EXPECT_TRUE(all_bytes_are(download(stream, all), 0));
  expect_round_trip(device.pin(pages.span(0, 4 * page)));
  EXPECT_FAILS(read_only, stream.copy(device.allocate<Byte>(2), pages.span(4 * page - 1, 2)));
}

TEST_F(Pins, SurviveAChildThatWritesTheSamePage) {
  auto pin = device.pin(pages.span(page / 2, page / 2));
  std::memset(p + page / 2, 1, page / 2);
  const pid_t child = fork();
  if (child == 0) {
    std::memset(p, 2, page / 2);
    pin = {};
    _exit(p[page - 1] == 1 ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  expect_round_trip(pin);
  EXPECT_TRUE(all_bytes_are(pages.span(0, page / 2), 0));
}

TEST_F(Pins, WorkUnlockedAndSayWhyWhereTheSystemWillNotLock) {
  if (!uses_mlock(info)) GTEST_SKIP() << "the lock limit does not bind this driver";
  const LockLimit limit(2 * page);
  const auto neighbour = device.pin(pages.span(0, 100));
  const mf::MemoryStats before = device.stats().pinned;
  EXPECT_FAILS(unsupported, device.pin(pages.span(100), {.require_locked = true}), "ulimit -l");
  EXPECT_EQ(device.stats().pinned, before);
  const auto pin = device.pin(pages.span(100));
  EXPECT_FALSE(pin.locked() || found(p + 100).locked || is_mlocked(p + page));
  EXPECT_NE(found(p + 100).why_unlocked.find("ulimit -l"), std::string_view::npos);
  EXPECT_TRUE(neighbour.locked() && is_mlocked(p));
  expect_round_trip(pin);
}

TEST_F(Pins, RefuseMemoryThatIsNotThereAndChangeNothing) {
  const auto inside = device.pin(pages.span(page, page));
  const mf::MemoryStats before = device.stats().pinned;
  ASSERT_EQ(mprotect(p + 3 * page, page, PROT_NONE), 0);
  EXPECT_FAILS(invalid_argument, device.pin(pages.span(0, 4 * page)), "may not be read");
  const std::span<Byte> never_mapped(reinterpret_cast<Byte*>(page), page);
  EXPECT_FAILS(invalid_argument, device.pin(never_mapped), "unmapped");
  EXPECT_FAILS(invalid_argument, device.pin(never_mapped, {.foreign = true}), "unmapped");
  mfy_buffer untouched{};
  EXPECT_EQ(mfy_pin(device.c_handle(), nullptr, 8, nullptr, &untouched), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(mfy_pin(device.c_handle(), p, UINT64_MAX, nullptr, &untouched), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(mfy_pin(device.c_handle(), p + 4 * page, UINT64_MAX / 2, nullptr, &untouched), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(untouched.allocation, nullptr);
  EXPECT_EQ(device.stats().pinned, before);
  EXPECT_FALSE(device.find_pinned(p) || is_mlocked(p));
  EXPECT_EQ(found(p + page).users, 1U);
  EXPECT_TRUE(device.pin(std::span<Byte>()).empty());
}

TEST_F(Pins, RefuseDeviceMemory) {
  if (info.direct_access || info.backend == mf::Backend::opencl) GTEST_SKIP() << "no address is the device's alone";
  const auto on_device = device.allocate<Byte>(page);
  const std::span<Byte> mistaken(static_cast<Byte*>(stream.native(on_device).handle) + 8, 64);
  EXPECT_FAILS(invalid_argument, device.pin(mistaken), "device memory");
  EXPECT_FAILS(invalid_argument, device.borrow(mistaken), "device memory");
  EXPECT_FAILS(invalid_argument, device.import_host(mistaken, {.sharing = mf::Sharing::prefer}), "device memory");
  EXPECT_FALSE(device.find_pinned(mistaken.data()));
}

TEST_F(Pins, ShareOneBudgetWithPinnedAllocations) {
  device.set_limits({.pinned_bytes = 8 * page});
  auto block = device.allocate<Byte>(4 * page, mf::Memory::pinned);
  const auto middle = device.pin(pages.span(2 * page, 2 * page));
  const mf::MemoryStats before = device.stats().pinned;
  EXPECT_FAILS(over_budget, device.pin(pages.span()), "32768", "pinned_bytes", "set_limits");
  EXPECT_FAILS(over_budget, device.allocate<Byte>(2 * page + 1, mf::Memory::pinned));
  EXPECT_EQ(device.stats().pinned, before);
  EXPECT_FALSE(device.find_pinned(p));
  block = {};
  const auto all = device.pin(pages.span());
  EXPECT_EQ(device.stats().pinned.reserved, 8 * page) << "the cached block made room";
  const auto on_device = device.allocate<Byte>(mib);
  const Bytes pageable = random_bytes(mib);
  stream.copy(pageable, on_device);
  EXPECT_TRUE(same_bytes(download(stream, on_device), pageable));
  EXPECT_EQ(device.stats().pinned.peak_reserved, 8 * page) << "staging counts too";
}

TEST_F(Pins, WithoutAnOwnerFinishTheirWorkAtTheLastDrop) {
  const auto on_device = device.allocate<Byte>(8 * page);
  stream.fill(on_device, 7);
  stream.copy(on_device, device.pin(pages.span()));
  EXPECT_TRUE(all_bytes_are(pages.span(), 7));
  EXPECT_FALSE(device.find_pinned(p));
}

TEST_F(Pins, InsideAnotherKeepItsRegistrationAndItsOwner) {
  auto memory = std::make_shared<Bytes>(3 * page);
  const std::weak_ptr<Bytes> watched = memory;
  const std::span<Byte> all(*memory);
  auto outer = device.pin(all, std::move(memory));
  auto inner = device.pin(all.subspan(page, 10));
  outer = {};
  device.trim();
  EXPECT_FALSE(watched.expired());
  EXPECT_EQ(found(all.data()).size, all.size());
  expect_round_trip(inner);
  inner = {};
  EXPECT_TRUE(watched.expired());
}

TEST_F(Pins, CallTheirOwnerOnceUnderNoLockAndNotAfterAFailure) {
  struct Calls {
    mf::Device device;
    std::span<Byte> memory;
    int count = 0;
  } calls{device, pages.span()};
  const auto release = [](void* given) {
    Calls& seen = *static_cast<Calls*>(given);
    EXPECT_FALSE(seen.device.find_pinned(seen.memory.data()));
    EXPECT_EQ(seen.device.pin(seen.memory).size(), seen.memory.size());
    ++seen.count;
  };
  mfy_pin_options options{};
  options.struct_size = sizeof options;
  options.owner = {release, &calls};
  options.read_only = true;
  mfy_buffer pin;
  ASSERT_EQ(mprotect(p + 7 * page, page, PROT_NONE), 0);
  EXPECT_EQ(mfy_pin(device.c_handle(), p, 8 * page, &options, &pin), MFY_ERROR_INVALID_ARGUMENT);
  calls.memory = pages.span(0, page);
  ASSERT_EQ(mfy_pin(device.c_handle(), p, page, &options, &pin), MFY_OK);
  const auto on_device = device.allocate<Byte>(page);
  EXPECT_EQ(mfy_copy(stream.c_handle(), on_device.c_handle(), pin, nullptr, nullptr), MFY_ERROR_READ_ONLY);
  EXPECT_EQ(mfy_copy(stream.c_handle(), pin, on_device.c_handle(), nullptr, nullptr), MFY_OK);
  EXPECT_EQ(calls.count, 0);
  mfy_buffer_release(pin);
  stream.sync();
  EXPECT_EQ(calls.count, 1);
}

TEST_F(Pins, FromSeveralThreadsLeaveNothingBehind) {
  const auto work = [this](std::size_t offset) {
    for (std::size_t i = 0; i < 200; ++i) {
      const auto part = pages.span(offset + i * 37, 2 * page);
      const auto pin = device.pin(part);
      ASSERT_TRUE(pin.locked());
      ASSERT_GE(found(&part.back()).users, 1U);
    }
  };
  std::thread other(work, page);
  work(0);
  other.join();
  EXPECT_EQ(device.stats().pinned.reserved, 0U);
  for (std::size_t i = 0; i < 8; ++i) EXPECT_FALSE(is_mlocked(p + i * page) || device.find_pinned(p + i * page));
}

}  // namespace
