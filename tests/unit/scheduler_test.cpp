// The thread pool, the sizes of spans, and the CPUs that the process may use.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "base/cpu/thread_pool.hpp"
#include "base/os/cgroup.hpp"
#include "base/os/cpus.hpp"
#include "support/bytes.hpp"
#include "transfer/plan/collisions.hpp"
#include "transfer/plan/spans.hpp"

TEST(ThreadPool, RunsEachTaskOfManyCallersOnce) {
  std::array<std::vector<int>, 4> runs;
  {
    std::vector<std::jthread> callers;
    callers.reserve(runs.size());
    for (std::vector<int>& own : runs) {
      callers.emplace_back([&own] {
        own.resize(100);
        for (int round = 0; round < 200; ++round) mfy::parallel_for(own.size(), [&](std::size_t i) { ++own[i]; });
      });
    }
  }
  for (const std::vector<int>& own : runs) EXPECT_EQ(std::ranges::count(own, 200), 100);
}

TEST(ThreadPool, ABlockedIoThreadHoldsUpNeitherCopiesNorOtherFiles) {
  std::atomic<int> blocked{0};
  std::atomic<bool> may_go{false};
  const auto block = [&](std::size_t) {
    ++blocked;
    may_go.wait(false);
  };
  mfy::TaskQueue queue(mfy::Workers::io, false);
  mfy::TaskBatch batch(6, block);
  queue.add(batch);
  while (blocked != 6) std::this_thread::yield();  // however few CPUs there are
  std::atomic<int> copied{0};
  mfy::parallel_for(50, [&](std::size_t) { ++copied; });
  EXPECT_EQ(copied, 50);
  may_go = true;
  may_go.notify_all();
  while (!batch.finished()) std::this_thread::yield();
}

TEST(ThreadPool, IoThatSleepsGetsMoreThreads) {
  std::atomic<int> at_once{0};
  std::atomic<bool> is_wide{false};
  const auto sleep = [&](std::size_t) {
    if (++at_once > 20) is_wide = true;
    if (!is_wide) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    --at_once;
  };
  mfy::TaskQueue queue(mfy::Workers::io, false);
  mfy::TaskBatch batch(2000, sleep);
  queue.add(batch);
  while (!batch.finished()) std::this_thread::yield();
  EXPECT_TRUE(is_wide);
}

TEST(ThreadPool, WithdrawnTasksNeverRunAndAFailureIsKept) {
  std::atomic<std::size_t> begun{0};
  std::atomic<bool> may_go{false};
  const auto fail = [&](std::size_t) {
    ++begun;
    may_go.wait(false);
    mfy::fail(mfy::Code::io, "the disk");
  };
  mfy::TaskQueue queue(mfy::Workers::io, false);
  mfy::TaskBatch batch(100, fail);
  queue.add(batch);
  while (begun == 0) std::this_thread::yield();
  const std::size_t withdrawn = queue.withdraw();
  may_go = true;
  may_go.notify_all();
  while (!batch.finished()) std::this_thread::yield();
  EXPECT_EQ(begun + withdrawn, 100U);
  EXPECT_GT(withdrawn, 0U);
  EXPECT_STREQ(batch.failure().value_or(mfy::Failure::out_of_host_memory()).what(), "the disk");
}

TEST(Spans, StartSmallAndStayASmallPartOfTheWhole) {
  EXPECT_EQ(mfy::span_bytes(gib, 0), 256 * kib);
  EXPECT_EQ(mfy::span_bytes(gib, 2 * mib), 2 * mib);
  EXPECT_EQ(mfy::span_bytes(16 * mib, 8 * mib), mib);
  EXPECT_EQ(mfy::span_bytes(mib, mib / 2), 256 * kib);
}

TEST(Overlap, IsFoundOnTheHostOrInOneObjectOfADevice) {
  const int first = 0;
  const int second = 0;
  const mfy::Location host{.bytes = 10, .host = 100};
  const mfy::Location device{.bytes = 10, .on_device = true, .buffer = &first, .address = 100};
  const auto overlap = [](std::initializer_list<mfy::Location> written) {
    std::vector<mfy::CopySide> sides;
    for (const mfy::Location& each : written) sides.push_back({each, sides.size(), mfy::destination});
    return mfy::find_collision(sides, mfy::SideShapes::dense()).has_value();
  };
  EXPECT_FALSE(overlap({host, device, {.bytes = 5, .host = 110}, {10, 0, true, &second, 100}}));
  EXPECT_TRUE(overlap({host, device, {.bytes = 5, .host = 109}}));
  EXPECT_TRUE(overlap({host, device, {.bytes = 101, .on_device = true, .buffer = &first}}));
  EXPECT_EQ(mfy::shift_between(host, {.bytes = 5, .host = 97}), -3);
}

TEST(CpuQuota, IsTheTightestOfTheCgroupAndThoseAboveIt) {
  const std::filesystem::path root = testing::TempDir() + "memferry-cgroups-" + std::to_string(getpid());
  const auto write = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const auto quota_as_member_of = [&](const char* groups) {
    write("membership", groups);
    return mfy::Cgroups{root / "membership", root}.cpu_quota();
  };
  write("jobs/cpu.max", "250000 100000\n");
  write("jobs/one/cpu.max", "max 100000\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota_as_member_of("0::/jobs/one\n"), 3U);
  EXPECT_EQ(quota_as_member_of("0::/other\n"), mfy::unlimited);
  EXPECT_EQ(quota_as_member_of("5:cpuset:/jobs\n4:cpu,cpuacct:/container/abc\n"), 1U);
  EXPECT_EQ((mfy::Cgroups{root / "absent", root}.cpu_quota()), mfy::unlimited);
  std::filesystem::remove_all(root);
}
