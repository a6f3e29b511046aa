#include "base/os/cgroup.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace {

class CgroupFiles : public testing::Test {
 protected:
  ~CgroupFiles() override { std::filesystem::remove_all(groups.root); }
  void write(const char* name, const char* contents) const {
    std::filesystem::create_directories((groups.root / name).parent_path());
    std::ofstream(groups.root / name) << contents << '\n';
  }

  const std::filesystem::path folder = testing::TempDir() + "memferry-cgroup-" + std::to_string(getpid());
  const mfy::Cgroups groups{folder / "membership", folder};
};

TEST_F(CgroupFiles, TheTightestLimitAboveTheProcessCounts) {
  EXPECT_EQ(groups.memory_limit(), mfy::unlimited);
  write("membership", "0::/job/step");
  write("memory.max", "9000");
  write("job/memory.max", "5000");
  write("job/step/memory.max", "max");
  write("job/cpu.max", "max 100000");
  write("job/step/cpu.max", "250000 100000");
  EXPECT_EQ(groups.memory_limit(), 5000U);
  EXPECT_EQ(groups.cpu_quota(), 3U);
  write("memory.current", "8000");
  write("memory.stat", "anon 5\ninactive_file 300\nactive_file 200");
  EXPECT_EQ(groups.memory_room(), 1500U);
}

TEST_F(CgroupFiles, VersionOneHasAFolderForEachController) {
  write("membership", "4:memory:/unreachable\n3:cpu,cpuacct:/job\n2:cpuset:/job");
  write("memory/memory.limit_in_bytes", "7000");
  write("cpu,cpuacct/cpu.cfs_quota_us", "-1");
  write("cpu,cpuacct/job/cpu.cfs_quota_us", "200000");
  write("cpu,cpuacct/job/cpu.cfs_period_us", "100000");
  EXPECT_EQ(groups.memory_limit(), 7000U);
  EXPECT_EQ(groups.cpu_quota(), 2U);
}

}  // namespace
