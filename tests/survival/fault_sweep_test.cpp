// Fails the n-th call, for every n of a workload that takes each kind of step.
#include <memferry/c/native.h>

#include "support/driver_double.hpp"
#include "support/fixtures.hpp"
#include "survival/heap_faults.hpp"
#include "survival/model.hpp"
#include "survival/opencl_faults.hpp"

namespace {

struct Fault {
  std::function<void(const std::vector<mf::Device>&, std::size_t n)> start;
  /// Returns whether the n-th call was reached.
  std::function<bool(const std::vector<mf::Device>&)> stop;
  /// Once the run has dropped its devices.
  std::function<void()> check_driver = [] {};
  bool driver_keeps_heap = false;
  std::size_t quick_tours = 3;
};

/// Returns whether `step` went through.
bool ends_cleanly(const std::function<void()>& step, std::optional<mf::Error>& unclean) {
  try {
    step();
    return true;
  } catch (const mf::Error& error) {
    const bool is_clean = error.code() == mf::ErrorCode::driver || error.code() == mf::ErrorCode::out_of_memory;
    if (!is_clean || *error.what() == '\0') unclean = error;
  } catch (const std::bad_alloc&) {     // NOLINT(bugprone-empty-catch): the model's own, or a header's
  } catch (const std::ios::failure&) {  // NOLINT(bugprone-empty-catch): the same, passed on by a file stream
  }
  return false;
}

/// After a step has failed, the tour goes on while the streams are usable, and all that the step was not writing must
/// be intact. Returns whether the fault was reached.
bool run_once(const Fault& fault, Model::Tour tour, std::uint64_t seed, std::size_t n) {
  bool reached = false;
  std::size_t failed_step = 0;
  std::optional<mf::Error> unclean;
  {
    const std::vector<mf::Device> devices = devices_to_mix();
    for (const mf::Device& device : devices) {
      device.set_limits({.device_bytes = 2 * mib, .pinned_bytes = 2 * mib, .staging_bytes = 32 * kib});
    }
    std::optional<Model> model;
    std::size_t index = 0;
    const std::function<void()> begin = [&] { model.emplace(Model::Setting{devices, seed, 12 * kib}); };
    const std::function<void()> step = [&] { model->tour_step(tour, index); };
    const std::function<void()> recover = [&] { model->recover(); };
    const std::function<void()> verify = [&] { model->verify_all(); };
    fault.start(devices, n);
    bool usable = ends_cleanly(begin, unclean);
    for (; usable && index < Model::tour_length(tour); ++index) {
      if (ends_cleanly(step, unclean)) continue;
      failed_step = index;
      usable = ends_cleanly(recover, unclean);
    }
    usable = usable && ends_cleanly(verify, unclean);
    model.reset();
    reached = fault.stop(devices);
    EXPECT_TRUE(usable || reached);
  }
  SCOPED_TRACE("the last step to fail was " + std::to_string(failed_step));
  // A device that waited for another's work closes in a later call.
  mf::Device::open("host").trim();
  EXPECT_FALSE(unclean) << unclean->code() << ": " << unclean->what();
  fault.check_driver();
  for (int i = 0; i < 2000 && Model::live_homes() != 0; ++i, usleep(1000)) mf::Device::open("host").trim();
  EXPECT_EQ(Model::live_homes(), 0U);
  return reached;
}

/// The long mode sweeps the tours of several seeds. A sanitizer samples the calls.
void sweep(const Fault& fault, Model::Tour tour) {
  const char* const tours = std::getenv("MEMFERRY_TEST_TOURS");
  std::size_t runs = 0;
  for (std::uint64_t seed = test_seed(); seed < test_seed() + (tours ? std::stoul(tours) : fault.quick_tours); ++seed) {
    for (std::size_t n = 0;; n += SANITIZER_SLOWDOWN, ++runs) {
      SCOPED_TRACE("seed " + std::to_string(seed) + ", call " + std::to_string(n));
      bool reached = true;
      // Tables that fill up do not leak; what grows each time does. The slowest to fill are the last 8 failures of each
      // timeline, as the tour's streams take turns with a dozen timelines.
      constexpr int most_growths = 250;
      int growths = 0;
      for (std::ptrdiff_t before = -1; growths < most_growths && live_heap_allocations() > before; ++growths) {
        before = live_heap_allocations();
        ASSERT_NO_THROW(reached = run_once(fault, tour, seed, n));
        if (fault.driver_keeps_heap) break;
      }
      EXPECT_LT(growths, most_growths) << "host memory leaks";
      if (testing::Test::HasFailure()) return;
      if (!reached) break;
    }
  }
  std::cout << runs << " calls were failed\n";
  EXPECT_GT(runs, 0U);
}

void sweep(const Fault& fault) {
#ifndef __SANITIZE_THREAD__  // it has nothing to see where there is one thread
  sweep(fault, Model::Tour::calls);
#endif
  SCOPED_TRACE("the tour of Requests");
  if (!testing::Test::HasFailure()) sweep(fault, Model::Tour::requests);
}

Fault heap_fault(Callers callers, Shortage shortage = Shortage::passes) {
  return {[=](const auto&, std::size_t n) { fail_heap_allocation(n, callers, shortage); },
          [](const auto&) { return stop_heap_faults(); }};
}

void expect_nothing_left_in_the_double() {
  // The host's dropped streams cannot be waited for, and may still hold the double's memory.
  for (int i = 0; i < 10'000 && !(DRIVER_DOUBLE(counts)() == CudaDoubleCounts{}); ++i, usleep(1000)) {
    mf::Device::open("host").trim();
  }
  EXPECT_TRUE(DRIVER_DOUBLE(counts)() == CudaDoubleCounts{});
  EXPECT_EQ(DRIVER_DOUBLE(take_violations)() + DRIVER_DOUBLE(reclaimed)(), 0U);
}

}  // namespace

TEST(HostFaults, EachAllocation) { sweep(heap_fault(Callers::all)); }

TEST(HostFaults, AllFromEachAllocationOn) {
  Fault fault = heap_fault(Callers::library, Shortage::lasts);
  fault.quick_tours = 1;
  sweep(fault);
}

TEST(HostFaultsOnGpu, AllFromEachAllocationOn) {
  Fault fault = heap_fault(Callers::library, Shortage::lasts);
  fault.check_driver = expect_nothing_left_in_the_double;
  fault.quick_tours = 1;
  sweep(fault);
}

TEST(HostFaultsOnGpu, EachAllocation) {
  Fault fault = heap_fault(Callers::library);
  fault.check_driver = expect_nothing_left_in_the_double;
  sweep(fault);
}

TEST(SimFaults, EachDriverCall) {
  using Kind = mf::sim::Fault;
  for (const Kind kind : {Kind::allocation, Kind::registration, Kind::submission, Kind::execution}) {
    SCOPED_TRACE("fault " + std::to_string(static_cast<int>(kind)));
    std::size_t skipped = 0;
    const auto start = [&](const std::vector<mf::Device>& devices, std::size_t n) {
      mf::sim::inject(devices[0], kind, {.skip = skipped = n});
    };
    const auto stop = [&](const std::vector<mf::Device>& devices) {
      const mf::sim::Counts counts = mf::sim::counts(devices[0]);
      return skipped <= (kind == Kind::allocation     ? counts.allocations
                         : kind == Kind::registration ? counts.registrations
                                                      : counts.commands_queued + counts.waits);
    };
    sweep({start, stop});
  }
}

TEST(GpuFaults, EachDriverCall) {
  for (const int error : {2 /* out of memory */, 999 /* unknown */}) {
    SCOPED_TRACE("error " + std::to_string(error));
    std::uint64_t due = 0;
    const auto start = [&](const auto&, std::size_t n) {
      due = DRIVER_DOUBLE(calls)(nullptr) + n;
      DRIVER_DOUBLE(fail)(nullptr, error, n, 1);
    };
    const auto stop = [&](const auto&) {
      DRIVER_DOUBLE(fail)(nullptr, 0, 0, 0);
      return DRIVER_DOUBLE(calls)(nullptr) > due;
    };
    sweep({start, stop, expect_nothing_left_in_the_double});
  }
}

#ifdef WITH_OPENCL
namespace {

void fail_call_on(const mf::Device& device, std::size_t skip) {
  void* context = nullptr;
  mf::detail::check(mfy_device_native(device.c_handle(), MFY_BACKEND_OPENCL, &context, nullptr));
  fail_opencl_call(context, skip);
}

void sweep_on_opencl(Fault fault) {
  // Open while they can be, or each run would build the kernels again.
  std::vector<mf::Device> kept = devices_to_mix();
  fail_call_on(kept[0], 0);  // starts the count of buffers
  stop_opencl_faults();
  const auto comes_to_rest = [&](int tries) {
    for (int i = 0; i < tries; ++i, usleep(1000)) {  // dropped streams cannot be waited for
      for (const mf::Device& device : kept) device.trim();
      if (Model::live_homes() == 0 && live_opencl_buffers() == 0) return true;
    }
    return false;
  };
  fault.check_driver = [&] {
    if (comes_to_rest(20)) return;
    // What a failed stream may touch is held until its device closes.
    kept = {mf::Device::open("host")};
    EXPECT_TRUE(comes_to_rest(10'000)) << live_opencl_buffers() << " buffers are left";
    kept = devices_to_mix();
  };
  fault.driver_keeps_heap = true;
  fault.quick_tours = 1;
  sweep(fault);
}

}  // namespace

TEST(HostFaultsOnOpencl, EachAllocation) { sweep_on_opencl(heap_fault(Callers::library)); }

TEST(HostFaultsOnOpencl, AllFromEachAllocationOn) { sweep_on_opencl(heap_fault(Callers::library, Shortage::lasts)); }

TEST(OpenclFaults, EachDriverCall) {
  sweep_on_opencl({[](const auto& devices, std::size_t n) { fail_call_on(devices[0], n); },
                   [](const auto&) { return stop_opencl_faults(); }});
}

TEST(OpenclFaults, ASmallCopyOnAnIdleStreamQueuesNothing) {
  const mf::Stream stream = mf::Device::open().stream();
  const auto buffer = stream.allocate<Byte>(page);
  const Bytes data = random_bytes(page);
  fail_call_on(stream.device(), 0);
  stream.copy(data, buffer);
  EXPECT_TRUE(same_bytes(download(stream, buffer), data));
  EXPECT_FALSE(stop_opencl_faults());
}
#endif
