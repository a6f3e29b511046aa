#include "sync/dependent_streams.hpp"

#include <gtest/gtest.h>

namespace {

using mfy::Size;
using mfy::Tick;
using Wait = mfy::DependentStreams::Wait;

TEST(DependentStreams, StayFewAndForgetNoWait) {
  mfy::DependentStreams waits;
  for (Size i = 1; i <= 1000; ++i) waits.add({Tick{i}, nullptr, Tick{2 * i}, Tick{2 * i}}, Tick::none);
  EXPECT_FALSE(waits.take_one_behind(Tick{1001}));
  EXPECT_EQ(waits.take_one_behind(Tick{1000}).value_or(Wait{}).first, Tick{2000});
  EXPECT_EQ(waits.take_one_behind(Tick{1}).value_or(Wait{}).first, Tick{2});
  Size left = 0;
  while (waits.take_one_behind(Tick{1})) ++left;
  EXPECT_EQ(left, 62U);
}

TEST(DependentStreams, DropWaitsForWhatIsDone) {
  mfy::DependentStreams waits;
  waits.add({Tick{5}, nullptr, Tick{1}, Tick{1}}, Tick::none);
  waits.add({Tick{6}, nullptr, Tick{2}, Tick{2}}, Tick{5});
  EXPECT_EQ(waits.take_one_behind(Tick{1}).value_or(Wait{}).awaited, Tick{6});
  EXPECT_FALSE(waits.take_one_behind(Tick{1}));
}

}  // namespace
