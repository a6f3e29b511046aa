// When an import becomes a twin, and the options that only a twin has.
#include "conformance/pin_system.hpp"

namespace {

using mf::PinHome;

class ImportsAsTwins : public EveryDevice {
 protected:
  ~ImportsAsTwins() override { unsetenv("MEMFERRY_PIN_HOME"); }
  mf::Buffer<Byte> twin(PinHome pin_home = PinHome::automatic) const {
    return device.import_host(home, {.sharing = mf::Sharing::never, .pin_home = pin_home});
  }

  MappedPages pages{33 * page};
  const std::span<Byte> home = pages.span(0, 32 * page);
};

TEST_F(ImportsAsTwins, ServeWhereRequireRefusesWithTheSameReasonAsTheCheck) {
  const auto shifted = pages.span(0x2e0, home.size());
  const auto refusal = device.check_import(shifted);
  if (!refusal) GTEST_SKIP() << "the device shares memory at any alignment";
  if (info.import_support == mf::ImportSupport::none) {
    EXPECT_EQ(refusal->reason, mf::RefusalReason::cannot_share);
  } else {
    EXPECT_EQ(refusal->reason, mf::RefusalReason::misaligned);
    EXPECT_EQ(refusal->needed, info.import_alignment);
    EXPECT_EQ(refusal->actual, 32U);
    EXPECT_FALSE(device.check_import(home));
  }
  EXPECT_EQ(mf::check_import(info, shifted.data(), shifted.size())->message, refusal->message);
  EXPECT_FAILS(import_refused, device.import_host(shifted), refusal->message, "prefer");
  EXPECT_TRUE(device.import_host(shifted.first(0)).empty());
  randomise(shifted, 5);
  const auto bound = device.import_host(shifted, {.sharing = mf::Sharing::prefer});
  EXPECT_FALSE(bound.zero_copy());
  EXPECT_TRUE(same_bytes(download(stream, bound), shifted));
}

TEST_F(ImportsAsTwins, AreNoBetterAlignedThanTheHomeThatMapGives) {
  const auto odd = device.import_host(pages.span(1, 64), {.sharing = mf::Sharing::never});
  EXPECT_FAILS(invalid_argument, odd.as<double>(), "aligned");
}

TEST_F(ImportsAsTwins, DoNotFetchWhenDropped) {
  stream.fill(twin(), 1);
  stream.sync();
  EXPECT_TRUE(all_bytes_are(home, 0));
}

TEST_F(ImportsAsTwins, CanSkipTheFirstUpload) {
  const auto bound = device.import_host(home, {.sharing = mf::Sharing::never, .skip_upload = true});
  for (const mf::RouteStats& route : device.stats().routes) EXPECT_EQ(route.bytes, 0U);
  stream.publish(bound);
  EXPECT_TRUE(all_bytes_are(download(stream, bound), 0));
}

TEST_F(ImportsAsTwins, PinTheirHomeAsTheOptionOrElseTheEnvironmentSays) {
  EXPECT_FALSE(twin().locked());
  EXPECT_TRUE(twin(PinHome::try_).locked());
  setenv("MEMFERRY_PIN_HOME", "require", 1);
  EXPECT_FALSE(twin(PinHome::off).locked());
  auto bound = twin();
  EXPECT_EQ(device.find_pinned(&home.back())->base, home.data());
  stream.fill(bound, 7);
  stream.fetch(bound);
  bound = {};
  EXPECT_TRUE(all_bytes_are(home, 7));
  EXPECT_FALSE(device.find_pinned(home.data()));
  setenv("MEMFERRY_PIN_HOME", "always", 1);
  EXPECT_FAILS(invalid_argument, twin(), "MEMFERRY_PIN_HOME", "always");
}

TEST_F(ImportsAsTwins, GoUnpinnedOnlyIfThePinWasNotRequired) {
  device.set_limits({.pinned_bytes = home.size() - 1});
  EXPECT_FAILS(over_budget, twin(PinHome::require));
  EXPECT_EQ(device.stats().device, mf::MemoryStats{});
  EXPECT_FALSE(device.find_import(home));
  const auto bound = twin(PinHome::try_);
  EXPECT_FALSE(bound.locked());
  EXPECT_FAILS(import_refused, twin(PinHome::require), "not pinned");
}

TEST_F(ImportsAsTwins, OverBudgetLeaveNoPinAndCallNoOwner) {
  device.set_limits({.device_bytes = page});
  int calls = 0;
  mfy_import_options options{};
  options.struct_size = sizeof options;
  options.owner = {[](void* count) { ++*static_cast<int*>(count); }, &calls};
  options.sharing = MFY_SHARING_NEVER;
  options.pin_home = MFY_PIN_HOME_TRY;
  mfy_buffer made;
  EXPECT_EQ(mfy_import_host(device.c_handle(), home.data(), home.size(), &options, &made), MFY_ERROR_OVER_BUDGET);
  options.sharing = 3;
  EXPECT_EQ(mfy_import_host(device.c_handle(), home.data(), page, &options, &made), MFY_ERROR_INVALID_ARGUMENT);
  device.trim();
  EXPECT_EQ(calls, 0);
  EXPECT_FALSE(device.find_pinned(home.data()) || device.find_import(home.first(1)));
}

TEST(ImportsChecked, GiveTheCheapestReasonFirstWithoutADevice) {
  using Reason = mf::RefusalReason;
  mf::DeviceInfo gpu{.import_alignment = 4096, .import_size_multiple = 64, .max_import_bytes = mib};
  const auto check = [&](std::uintptr_t address, std::size_t bytes) {
    const auto refusal = mf::check_import(gpu, reinterpret_cast<void*>(address), bytes);
    return refusal ? std::optional(std::tuple(refusal->reason, refusal->needed, refusal->actual)) : std::nullopt;
  };
  EXPECT_EQ(check(0x1010, 0), std::tuple(Reason::cannot_share, 0UL, 0UL));
  gpu.import_support = mf::ImportSupport::fast;
  EXPECT_EQ(check(0x1010, 0), std::tuple(Reason::empty, 1UL, 0UL));
  EXPECT_EQ(check(0x1010, mib + 1), std::tuple(Reason::misaligned, 4096UL, 16UL));
  EXPECT_EQ(check(0x1000, 100), std::tuple(Reason::odd_size, 64UL, 100UL));
  EXPECT_EQ(check(0x1000, mib + 64), std::tuple(Reason::too_large, mib, mib + 64));
  EXPECT_EQ(check(0x1000, mib), std::nullopt);
}

}  // namespace
