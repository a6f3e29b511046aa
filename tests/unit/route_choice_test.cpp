#include "transfer/plan/route_choice.hpp"

#include "backend/opencl/opencl_traits.hpp"
#include "base/failure.hpp"
#include "support/bytes.hpp"

namespace {

using mfy::Route;
using mfy::Side;
using mfy::Timing;

const mfy::Description discrete = mfy::opencl::describe({.is_gpu = true, .vendor_id = 0x10DE});
const mfy::Description integrated =
    mfy::opencl::describe({.is_gpu = true, .vendor_id = 0x8086, .unified_memory = true, .fine_grained_svm = true});
const mfy::Description cpu =
    mfy::opencl::describe({.is_cpu = true, .unified_memory = true, .fine_grained_svm = true, .native_kernels = true});

Route route(const mfy::Description& device, const mfy::CopyFacts& copy) {
  return mfy::choose_route(device, copy).route;
}

}  // namespace

TEST(RouteChoice, ADiscreteDeviceStagesOnlyLargePageableCopies) {
  EXPECT_EQ(route(discrete, {Side::pageable, Side::device, 8 * mib, Timing::source_read}), Route::staged);
  EXPECT_EQ(route(discrete, {Side::device, Side::pageable, 8 * mib, Timing::finished}), Route::staged);
  EXPECT_EQ(route(discrete, {Side::device, Side::pageable, page, Timing::finished}), Route::driver);
  EXPECT_EQ(route(discrete, {Side::pinned, Side::device, 8 * mib, Timing::source_read}), Route::driver);
  EXPECT_EQ(route(discrete, {Side::device, Side::device, 8 * mib}), Route::driver);
}

TEST(RouteChoice, ASmallUploadIsStagedRatherThanWaitForABusyStream) {
  EXPECT_EQ(route(discrete, {Side::pinned, Side::device, page, Timing::source_read, false}), Route::driver);
  EXPECT_EQ(route(discrete, {Side::pinned, Side::device, page, Timing::source_read, true}), Route::staged);
  EXPECT_EQ(route(discrete, {Side::pinned, Side::device, gib, Timing::source_read, true}), Route::driver);
}

TEST(RouteChoice, BorrowedMemoryIsLeftToADriverThatCopiesItInOrder) {
  mfy::Description reads_early = discrete;
  reads_early.queues_pageable = false;
  EXPECT_EQ(route(discrete, {Side::pageable, Side::device, 8 * mib, Timing::queued}), Route::driver);
  EXPECT_EQ(route(reads_early, {Side::pageable, Side::device, 8 * mib, Timing::queued}), Route::staged);
}

TEST(RouteChoice, UnifiedMemoryIsNeverStaged) {
  EXPECT_EQ(route(integrated, {Side::pageable, Side::device, gib, Timing::source_read, true}), Route::driver);
  EXPECT_EQ(route(integrated, {Side::pageable, Side::shared, gib, Timing::source_read, true}), Route::direct);
}

TEST(RouteChoice, AQueuedCopyIsDirectOnlyIfThatDoesNotBlock) {
  EXPECT_EQ(route(cpu, {Side::shared, Side::shared, gib, Timing::queued, true}), Route::direct);
  EXPECT_EQ(route(integrated, {Side::shared, Side::shared, page, Timing::queued, false}), Route::direct);
  EXPECT_EQ(route(integrated, {Side::shared, Side::shared, page, Timing::queued, true}), Route::driver);
  EXPECT_EQ(route(integrated, {Side::shared, Side::shared, gib, Timing::queued, false}), Route::driver);
}

TEST(RouteChoice, AForcedRouteThatCannotRunIsRefused) {
  EXPECT_THROW(route(discrete, {Side::pinned, Side::device, 1, Timing::queued, false, Route::direct}), mfy::Failure);
  EXPECT_THROW(route(cpu, {Side::pinned, Side::pageable, 1, Timing::queued, false, Route::driver}), mfy::Failure);
  EXPECT_THROW(route(cpu, {Side::shared, Side::shared, 1, Timing::queued, false, Route::staged}), mfy::Failure);
}

TEST(OpenclTraits, OnlyDevicesThatAreKnownToShareDo) {
  const auto mali = mfy::opencl::describe({.is_gpu = true, .vendor_id = 0x13B5, .unified_memory = true});
  EXPECT_EQ(mali.import_rule.support, mfy::ImportSupport::none);
  EXPECT_EQ(discrete.import_rule.support, mfy::ImportSupport::none);
  EXPECT_EQ(integrated.import_rule.alignment, 4096U);
  EXPECT_EQ(cpu.import_rule.alignment, 128U);
  EXPECT_TRUE(cpu.direct_access);
  EXPECT_FALSE(integrated.direct_access);
}
