// The library's threads: when they cannot start, when they have nothing to do, and where they may run.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include <thread>

#include "process/own_process.hpp"

namespace {

namespace fs = std::filesystem;

std::atomic<bool> refuses_threads{false};

/// The folders in /proc of the scheduler's threads.
std::vector<fs::path> scheduler_threads() {
  std::vector<fs::path> found;
  for (const auto& task : fs::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name == "memferry-copy" || name == "memferry-io" || name == "memferry-progr") found.push_back(task.path());
  }
  return found;
}

std::size_t context_switches() {
  std::size_t sum = 0;
  for (const fs::path& thread : scheduler_threads()) {
    std::ifstream status(thread / "status");
    for (std::string word; status >> word;) {
      if (word.ends_with("ctxt_switches:") && status >> word) sum += std::stoul(word);
    }
  }
  return sum;
}

fs::path own_file() { return testing::TempDir() + "memferry-process-" + std::to_string(getppid()); }

// Destroyed after the drivers have shut down.
struct StaticRequest {
  Bytes data;
  mf::Request request;
} at_exit;

}  // namespace

// A sanitizer has a function of this name too, and must see every thread.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),  // NOLINT
                              void* argument) noexcept {
  static const auto next = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return refuses_threads ? EAGAIN : next(thread, attributes, body, argument);
}
#endif

TEST_F(Process, WithNoThreadBlockingCallsWorkAndARequestSaysWhyNot) {
  if (has_sanitizer) GTEST_SKIP() << "threads cannot be refused under a sanitizer";
  EXPECT_SILENT_EXIT([] {
    refuses_threads = true;
    const auto device = mf::Device::open("sim");
    const auto stream = device.stream();
    const Bytes data = random_bytes(5 * mib);
    const auto buffer = device.allocate<Byte>(data.size());
    const auto file_round_trip = [&](bool in_background) {
      in_background ? mf::start_write_file(stream, own_file(), {buffer}).wait()
                    : mf::write_file(stream, own_file(), {buffer});
      stream.fill(buffer, 0);
      in_background ? mf::start_read_file(stream, own_file(), {{0, buffer}}).wait()
                    : mf::read_file(stream, own_file(), {{0, buffer}});
      fs::remove(own_file());
      EXPECT_TRUE(same_bytes(download(stream, buffer), data));
    };
    stream.copy(data, buffer);
    file_round_trip(false);
    EXPECT_FAILS(out_of_memory, stream.start_copy(data, buffer), "thread");
    stream.sync();

    // With the progress thread alone.
    refuses_threads = false;
    stream.start_copy(std::span(data).first(1), buffer.first(1)).wait();
    refuses_threads = true;
    stream.fill(buffer, 0);
    stream.start_copy(data, buffer).wait();
    file_round_trip(true);
    EXPECT_EQ(scheduler_threads().size(), 1U);
  });
}

TEST_F(Process, AfterATransferNoThreadWakes) {
  EXPECT_SILENT_EXIT([] {
    const auto device = mf::Device::open();
    const auto stream = device.stream();
    const Bytes data = random_bytes(8 * mib);
    const auto buffer = device.allocate<Byte>(data.size());
    round_trip(device);
    stream.start_copy(data, buffer).wait();
    mf::start_write_file(stream, own_file(), {buffer}).wait();
    fs::remove(own_file());
    EXPECT_GE(scheduler_threads().size(), 2U);
    // They may still be on their way to sleep. One that woke at intervals would never leave a quiet spell.
    bool was_quiet = false;
    for (int spell = 0; spell < 20 && !was_quiet; ++spell) {
      const std::size_t before = context_switches();
      usleep(250'000);
      was_quiet = context_switches() == before;
    }
    EXPECT_TRUE(was_quiet);
  });
}

TEST_F(Process, WorkersAreNotConfinedToTheCoreThatOpenMpBindsTheMainThreadTo) {
  cpu_set_t cpus;
  ASSERT_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
  if (CPU_COUNT(&cpus) == 1) GTEST_SKIP() << "there is one CPU";
  EXPECT_SILENT_EXIT([] {
    setenv("OMP_PROC_BIND", "true", 1);
    const auto here = static_cast<std::size_t>(sched_getcpu());
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(here, &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
    round_trip(mf::Device::open("sim"));
    ASSERT_FALSE(scheduler_threads().empty());
    ASSERT_EQ(sched_getaffinity(std::stoi(scheduler_threads()[0].filename()), sizeof mask, &mask), 0);
    EXPECT_FALSE(CPU_ISSET(here, &mask));
  });
}

TEST_F(Process, RequestsThatAreOpenAtExitAreFinished) {
  const fs::path file = testing::TempDir() + "memferry-process-" + std::to_string(getpid());
  EXPECT_SILENT_EXIT([] {
    const auto device = mf::Device::open();
    static const auto stream = device.stream();
    const auto buffer = device.allocate<Byte>(8 * mib);
    at_exit.data = random_bytes(8 * mib);
    stream.fill(buffer, 3);
    static_cast<void>(mf::start_write_file(stream, own_file(), {buffer}));
    at_exit.request = stream.start_copy(at_exit.data, device.allocate<Byte>(8 * mib));
  });
  EXPECT_EQ(fs::file_size(file), 8 * mib);
  fs::remove(file);
}

TEST_F(Process, AWriteBehindAStalledStreamDoesNotHangTheExitAndIsReported) {
  if (std::string_view(std::getenv("MEMFERRY_DEVICE")) != "sim") GTEST_SKIP() << "only sim can be held";
  const auto program = [] {
    static const auto stream = mf::Device::open().stream();
    static const auto* const hold = new mf::sim::Hold(stream);
    const auto buffer = stream.allocate<Byte>(page);
    stream.fill(buffer, 3);
    at_exit.request = mf::start_write_file(stream, own_file(), {buffer});
    std::exit(hold ? 0 : 1);
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(0), "the process exits before writing .* can finish");
}

TEST_F(Process, AChildGetsForkedFromARequestAndCanStartItsOwn) {
  if (has_sanitizer) GTEST_SKIP() << "a sanitizer's own locks do not survive such a fork";
  EXPECT_SILENT_EXIT([] {
    const auto device = mf::Device::open();
    const auto stream = device.stream();
    const Bytes data = random_bytes(8 * mib);
    const auto buffer = device.allocate<Byte>(data.size());
    for (int round = 0; round < 5; ++round) {
      mf::Request request = stream.start_copy(data, buffer);
      expect_child_to_pass([&] {
        EXPECT_FAILS(forked, request.wait(), "fork");
        EXPECT_FAILS(forked, request.cancel());
        request = {};
        const auto own = mf::Device::open("sim").stream();
        const auto fresh = own.allocate<Byte>(data.size());
        own.start_copy(data, fresh).wait();
        EXPECT_TRUE(same_bytes(download(own, fresh), data));
      });
      request.wait();
    }
    EXPECT_TRUE(same_bytes(download(stream, buffer), data));
  });
}
