#include "core/followers.hpp"

#include <gtest/gtest.h>

namespace {

using mfy::Size;

TEST(Followers, StayFewAndForgetNoWait) {
  mfy::Followers followers;
  for (Size tick = 1; tick <= 1000; ++tick) followers.add({tick, nullptr, 2 * tick, 2 * tick}, 0);
  EXPECT_FALSE(followers.take_one_behind(1001));
  EXPECT_EQ(followers.take_one_behind(1000).value_or(mfy::Followers::Wait{}).first, 2000U);
  EXPECT_EQ(followers.take_one_behind(1).value_or(mfy::Followers::Wait{}).first, 2U);
  Size left = 0;
  while (followers.take_one_behind(1)) ++left;
  EXPECT_EQ(left, 62U);
}

TEST(Followers, DropWaitsForWhatIsDone) {
  mfy::Followers followers;
  followers.add({5, nullptr, 1, 1}, 0);
  followers.add({6, nullptr, 2, 2}, 5);
  EXPECT_EQ(followers.take_one_behind(1).value_or(mfy::Followers::Wait{}).awaited, 6U);
  EXPECT_FALSE(followers.take_one_behind(1));
}

}  // namespace
