#include "memory/size_bins.hpp"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace {

using mfy::Size;
using mfy::SizeClass;

struct Node {
  Size extent = 0;
  std::uint16_t bin = 0;
  Node** link = nullptr;
  Node* next = nullptr;
  bool listed = false;
};

TEST(SizeBins, ClassesRiseWithoutGapsAndAreAThirtySecondWide) {
  Size bytes = 0;
  for (unsigned bin = 0; bin < SizeClass::count; ++bin) {
    const Size width = std::max<Size>(256, std::bit_floor(bytes) / 32);
    ASSERT_EQ(SizeClass::of(bytes), bin);
    ASSERT_EQ(SizeClass::of(bytes + width - 1), bin);
    bytes += width;
  }
  EXPECT_EQ(bytes, Size{1} << 52);
}

TEST(SizeBins, AgreeWithALinearSearch) {
  std::mt19937_64 random(1);
  const auto any_size = [&] { return 1 + (random() >> (24 + random() % 36)); };
  std::vector<Node> nodes(60);
  mfy::SizeBins<Node> bins;
  for (int step = 0; step < 5000; ++step) {
    Node& changed = nodes[random() % nodes.size()];
    if (changed.listed) {
      bins.remove(changed);
    } else {
      changed.extent = any_size();
      bins.insert(changed);
    }
    changed.listed = !changed.listed;

    const Size least = any_size();
    const Size most = 2 * least;
    unsigned lowest_above = SizeClass::count;
    bool any_between = false;
    for (const Node& node : nodes) {
      if (!node.listed) continue;
      if (node.bin > SizeClass::of(least)) lowest_above = std::min<unsigned>(lowest_above, node.bin);
      any_between = any_between || (least <= node.extent && node.extent <= most);
    }
    const Node* found = bins.find(least);
    ASSERT_TRUE(found ? found->listed && found->extent >= least && found->bin <= lowest_above
                      : lowest_above == SizeClass::count);
    found = bins.search(least, most, [](const Node&) { return true; });
    ASSERT_TRUE(found ? found->listed && found->extent >= least && found->extent <= most : !any_between);
  }
}

}  // namespace
