// The pin registry's foundations: its index, and what the system says of an address.
#include <sys/syscall.h>
#include <unistd.h>

#include <map>
#include <random>

#include "base/os/address_space.hpp"
#include "base/os/pages.hpp"
#include "base/range_index.hpp"
#include "support/bytes.hpp"

namespace {

using mfy::Range;
using mfy::Size;

TEST(PinsIndex, AgreesWithAMapAsItGrowsToManyLeavesAndEmpties) {
  struct Entry {
    Range range;
  };
  std::map<Size, Entry> by_end;
  mfy::RangeIndex<Entry> index;
  std::mt19937_64 random(1);
  for (int step = 0; step < 4000 || !by_end.empty(); ++step) {
    const Size address = random() % 20'000;
    const auto next = by_end.upper_bound(address);
    Entry* const expected = next == by_end.end() ? nullptr : &next->second;
    const bool inside = expected && expected->range.begin <= address;
    ASSERT_EQ(index.at_or_after(address), expected);
    ASSERT_EQ(index.at(address), inside ? expected : nullptr);
    if (expected && (inside || step >= 4000)) {
      index.erase(*expected);
      by_end.erase(next);
    } else if (step < 4000) {
      const Size end = std::min(address + 1 + random() % 8, expected ? expected->range.begin : mfy::unlimited);
      index.insert(by_end[end] = {{address, end}});
    }
  }
  EXPECT_EQ(index.at_or_after(0), nullptr);
}

TEST(PinsAddressSpace, IsReadAlikeOnOldAndNewKernels) {
  const MappedPages pages(4 * page);
  const Size at = mfy::address_of(pages.data());
  ASSERT_EQ(mprotect(pages.data() + page, page, PROT_READ), 0);
  ASSERT_EQ(mprotect(pages.data() + 3 * page, page, PROT_NONE), 0);
  const Range range{at + 1, at + 4 * page - 1};
  const std::vector<mfy::Region> expected{{{at + 1, at + page}, true, true},
                                          {{at + page, at + 2 * page}, true, false},
                                          {{at + 2 * page, at + 3 * page}, true, true},
                                          {{at + 3 * page, range.end}, false, false}};
  EXPECT_EQ(mfy::regions_in(range), expected);
  EXPECT_EQ(mfy::regions_in_text(range), expected);

  const mfy::Accessibility access = mfy::accessibility_of(range);
  EXPECT_TRUE(access.writable);
  EXPECT_EQ(access.alike_until, at + page);
  EXPECT_EQ(access.first_unreadable, at + 3 * page);
  EXPECT_EQ(mfy::accessibility_of({page, at + 1}).first_unreadable, page);
}

TEST(PinsPages, PreferTheNumaNodeTheyAreGiven) {
  const mfy::Pages pages(page, 1, 0);
  constexpr int of_address = 2;
  constexpr int preferred = 1;
  int policy = 0;
  std::array<unsigned long, 16> nodes{};
  if (syscall(SYS_get_mempolicy, &policy, nodes.data(), 1024, pages.data(), of_address) != 0) {
    GTEST_SKIP() << "the system has no memory policies";
  }
  EXPECT_EQ(policy, preferred);
  EXPECT_EQ(nodes[0], 1U);
}

}  // namespace
