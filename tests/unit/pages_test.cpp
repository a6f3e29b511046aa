#include "base/os/pages.hpp"

#include <gtest/gtest.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

/// Negative where the system has no NUMA support, or a container bars the question.
int policy_at(const void* address, unsigned long& nodes) {
  int policy = -1;
  syscall(SYS_get_mempolicy, &policy, &nodes, 8 * sizeof nodes, address, MPOL_F_ADDR);
  return policy;
}

}  // namespace

TEST(HostPages, PreferTheNodeThatIsAskedForAndDoWithoutOneThatIsAbsent) {
  unsigned long nodes = 0;
  const mfy::Pages on_absent_node(mfy::mib, 1, 1000);
  const int usual = policy_at(on_absent_node.data(), nodes);
  if (usual < 0) GTEST_SKIP() << "this system does not tell its NUMA policies";
  EXPECT_EQ(usual, MPOL_DEFAULT);
  const mfy::Pages on_first_node(mfy::mib, 1, 0);
  EXPECT_EQ(policy_at(on_first_node.data(), nodes), MPOL_PREFERRED);
  EXPECT_EQ(nodes, 1U);
}
