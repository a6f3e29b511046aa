// The trial between reads through the page cache and past it.
#include "transfer/file/cache_choice.hpp"

#include <gtest/gtest.h>

TEST(ReadTrials, TryBothWaysAndKeepDirectReadsOnlyIfTheyWinClearly) {
  constexpr mfy::Size span = mfy::ReadTrial::sample_bytes / 4;
  for (const auto& [direct_ms, stays_direct] : {std::pair(50, true), std::pair(97, false), std::pair(300, false)}) {
    mfy::ReadTrial trial;
    for (int turn = 0; turn < 12; ++turn) {
      const bool is_direct = trial.is_next_direct(span);
      EXPECT_EQ(is_direct, turn < 4 || (turn >= 8 && stays_direct)) << direct_ms << " ms, turn " << turn;
      trial.note(is_direct, span, std::chrono::milliseconds(is_direct ? direct_ms : 100));
    }
  }
}
