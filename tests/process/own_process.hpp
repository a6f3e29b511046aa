// Each case runs in a new process, since it is about starting, forking or exiting.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "support/fixtures.hpp"

class Process : public testing::Test {
 protected:
  Process() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    unsetenv("CUDA_DOUBLE_LEAKS");  // what is still held at exit is left to the system
  }
};

// Only the CUDA double may speak, to list what is left. It would add its count of violations, which must be none.
inline constexpr const char* silence =
    "^(CUDA driver double: left at exit: [^\n]*(retains|allocations|streams|events|modules): [0-9]+\n)?$";

/// GoogleTest prints no failure in a child.
[[noreturn]] inline void exit_with_failures() {
  const testing::TestResult& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
  std::exit(result.Failed() ? 1 : 0);
}

#define EXPECT_SILENT_EXIT(...) \
  EXPECT_EXIT(((__VA_ARGS__)(), exit_with_failures()), testing::ExitedWithCode(0), silence)

inline bool has_thread_named(std::string_view wanted) {
  return std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/task"), [&](const auto& task) {
    std::string name;
    return std::ifstream(task.path() / "comm") >> name && name.starts_with(wanted);
  });
}

template <class Body>
void expect_child_to_pass(Body&& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // a lock that another thread held would hang it
    body();
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

/// Large enough for the staging ring and the copy workers.
inline void round_trip(const mf::Device& device) {
  const Bytes data = random_bytes(3 * mib);
  const auto stream = device.stream();
  const auto first = device.allocate<Byte>(data.size());
  const auto second = device.allocate<Byte>(data.size());
  stream.copy(data, first);
  stream.copy(first, second);
  EXPECT_TRUE(same_bytes(download(stream, second), data));
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool has_sanitizer = true;
#else
inline constexpr bool has_sanitizer = false;
#endif
