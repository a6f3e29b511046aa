// Drivers and handles at the start of a process, across a fork and at its exit.
#include <dlfcn.h>
#include <sched.h>
#include <sys/resource.h>

#include <future>
#include <thread>

#include "process/own_process.hpp"

namespace {

bool is_loaded(const char* library) { return dlopen(library, RTLD_NOW | RTLD_NOLOAD) != nullptr; }

// Constructed before any driver starts, and so destroyed after it has shut down.
struct Statics {
  std::vector<int> host = std::vector<int>(mib / 8);  // too much to be copied inside the call
  mf::Device device;
  mf::Stream stream;
  mf::Buffer<int> buffer, pinned;
  mf::Event event;
  std::optional<mf::Scratch> scratch;
  mf::Mapping<int> view;

  void queue_work(const std::function<void()>& first = nullptr) {
    device = mf::Device::open();
    stream = device.stream();
    buffer = device.allocate<int>(host.size());
    pinned = device.pin(host);
    scratch.emplace(device, mf::ScratchKind::paired).reserve(100);
    view = stream.map(device.allocate<int>(10));
    if (first) stream.call(first);
    for (int i = 0; i < 8; ++i) {
      stream.fill(buffer, i);
      stream.copy(buffer, pinned);
    }
    event = stream.record();
  }
} statics;

}  // namespace

TEST_F(Process, NoDriverAndNoThreadStartsBeforeItIsNeeded) {
  EXPECT_SILENT_EXIT([] {
    const auto device = mf::Device::open("host");
    const auto stream = device.stream();
    const auto buffer = device.allocate<Byte>(32 * mib);
    stream.copy(Bytes(page), buffer.first(page));
    stream.copy(buffer.first(page), buffer.last(page));
    EXPECT_FALSE(is_loaded("libOpenCL.so.1") || is_loaded("libcuda.so.1") || has_thread_named("memferry-"));
  });
}

TEST_F(Process, StaticHandlesWithWorkQueuedExitInSilence) {
  EXPECT_SILENT_EXIT([] { statics.queue_work(); });
}

TEST_F(Process, ADriverThatHasShutDownIsNotHeardFromAtExit) {
  EXPECT_SILENT_EXIT([] {
    statics.queue_work();
    void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (void* shut_down = driver ? dlsym(driver, "cuda_double_shutdown") : nullptr) {
      reinterpret_cast<void (*)()>(shut_down)();
      EXPECT_FAILS(driver, statics.stream.sync(), "shut down");
    }
  });
}

TEST_F(Process, AChildGetsForkedFromInheritedHandlesAndCanReadPinnedMemory) {
  EXPECT_SILENT_EXIT([] {
    const auto pinned = mf::Device::open().allocate<int>(10, mf::Memory::pinned);
    pinned.span()[9] = 42;
    // The work is pending during the fork, and its thread holds none of a sanitizer's locks. Those are taken to
    // remember each new call stack, so the thread first goes round its loop a few times.
    std::atomic<int> rounds_held{0};
    std::atomic<bool> ran_in_call{false};
    std::atomic<bool> has_forked{false};
    statics.queue_work([&, caller = std::this_thread::get_id()] {
      ran_in_call = std::this_thread::get_id() == caller;
      for (; !has_forked && !ran_in_call; ++rounds_held) usleep(1000);
    });
    const mf::Backend backend = statics.device.info().backend;
    const bool runs_by_itself = backend == mf::Backend::host || backend == mf::Backend::opencl;
    while (rounds_held < 20 && runs_by_itself && !ran_in_call) usleep(1000);
    expect_child_to_pass([&] {
      EXPECT_FAILS(forked, statics.stream.sync(), "fork");
      EXPECT_FAILS(forked, statics.device.allocate<int>(1));
      EXPECT_FAILS(forked, statics.event.ready());
      EXPECT_EQ(pinned.span()[9], 42);
      const auto host = mf::Device::open("host");
      const auto stream = host.stream();
      EXPECT_FAILS(forked, stream.fill(statics.buffer, 0));
      EXPECT_FAILS(forked, stream.wait(statics.event));
      const auto fresh = host.allocate<int>(2);
      stream.fill(fresh, 3);
      EXPECT_EQ(download(stream, fresh)[1], 3);
      statics.~Statics();
    });
    has_forked = true;
    statics.stream.sync();
    EXPECT_EQ(statics.host.back(), 7);
  });
}

TEST_F(Process, AChildCannotOpenADriverThatItsParentStarted) {
  EXPECT_SILENT_EXIT([] {
    const mf::Backend backend = mf::Device::open().info().backend;
    expect_child_to_pass([&] {
      if (backend == mf::Backend::host || backend == mf::Backend::sim) {
        EXPECT_EQ(mf::Device::open().info().backend, backend);
      } else {
        EXPECT_FAILS(forked, mf::Device::open(), "fork earlier");
      }
    });
  });
}

TEST_F(Process, WithNoDriverTheDefaultIsTheHostAndAskingSaysWhatToInstall) {
  EXPECT_SILENT_EXIT([] {
    unsetenv("MEMFERRY_DEVICE");
    setenv("OCL_ICD_VENDORS", "/nonexistent", 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    setenv("CUDA_DOUBLE_DEVICES", "0", 1);
    EXPECT_EQ(mf::Device::open().info().name, "host");
    EXPECT_FAILS(not_found, mf::Device::open("opencl"), "install");
    EXPECT_FAILS(not_found, mf::Device::open("cuda"), "cannot open 'cuda'");
  });
}

TEST_F(Process, AChildForkedBeforeFirstUseHasEveryDriver) {
  EXPECT_SILENT_EXIT([] {
    expect_child_to_pass([] { round_trip(mf::Device::open()); });
    round_trip(mf::Device::open());
  });
}

TEST_F(Process, AForkDuringCopiesOnAnotherThreadHarmsNeitherSide) {
  if (has_sanitizer) GTEST_SKIP() << "a sanitizer's own locks do not survive such a fork";
  EXPECT_SILENT_EXIT([] {
    const auto device = mf::Device::open();
    std::atomic<int> rounds{0};
    std::atomic<bool> stop{false};
    auto copying = std::async(std::launch::async, [&] {
      for (; !stop; ++rounds) round_trip(device);
    });
    for (int forks = 0; forks < 10 || rounds < 3; ++forks) {
      expect_child_to_pass([&] {
        EXPECT_FAILS(forked, device.stream());
        for (const char* name : {"host", "sim"}) round_trip(mf::Device::open(name));
      });
      if (copying.wait_for(std::chrono::seconds(0)) == std::future_status::ready) break;
    }
    stop = true;
    copying.get();
  });
}

TEST_F(Process, OneCpuIsEnough) {
  EXPECT_SILENT_EXIT([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    const auto device = mf::Device::open();
    auto other = std::async(std::launch::async, [&] { round_trip(device); });
    round_trip(device);
    other.get();
    EXPECT_FALSE(has_thread_named("memferry-copy"));
  });
}

TEST_F(Process, UnderACapOnAddressSpaceMemoryRunsOutCleanlyAndComesBack) {
  if (has_sanitizer) GTEST_SKIP() << "a sanitizer maps terabytes";
  // The two devices whose memory is the library's own to map.
  for (const char* name : {"host", "sim"}) {
    EXPECT_SILENT_EXIT([name] {
      rlimit cap{};
      std::ifstream("/proc/self/statm") >> cap.rlim_cur;
      cap.rlim_max = cap.rlim_cur = cap.rlim_cur * page + 160 * mib;
      ASSERT_EQ(setrlimit(RLIMIT_AS, &cap), 0);
      const auto device = mf::Device::open(name);
      round_trip(device);
      for (const mf::Memory memory : {mf::Memory::device, mf::Memory::pinned}) {
        device.trim();
        std::vector<mf::Buffer<Byte>> held(20);
        EXPECT_FAILS(out_of_memory, std::ranges::generate(held, [&] { return device.allocate<Byte>(9 * mib, memory); }),
                     "9437184 bytes");
      }
      device.trim();
      round_trip(device);
    });
  }
}
