#include "sampling.hpp"

#include <gtest/gtest.h>

#include <string>

TEST(Sampling, AnOutlierMovesNeitherMedianNorSpread) {
  const sampling::Summary summary = sampling::summarise({1000, 8, 12, 10, 7});
  EXPECT_EQ(summary.median, 10);
  EXPECT_DOUBLE_EQ(summary.spread(), 0.2);
  EXPECT_EQ(summary.samples, 5U);
}

TEST(Sampling, QuantilesLieBetweenSamples) {
  const sampling::Summary summary = sampling::summarise({4, 8});
  EXPECT_EQ(summary.lower_quartile, 5);
  EXPECT_EQ(summary.median, 6);
  EXPECT_EQ(summary.upper_quartile, 7);
}

TEST(Sampling, RivalsTakeTurnsAndEachGoesFirst) {
  std::string order;
  const auto rival = [&](char name, double sample) {
    return [&order, name, sample] {
      order += name;
      return sample;
    };
  };
  const auto summaries = sampling::interleave({rival('a', 1), rival('b', 2), rival('c', 3)}, 3);
  EXPECT_EQ(order, "abcbcacab");
  ASSERT_EQ(summaries.size(), 3U);
  EXPECT_EQ(summaries[0].median, 1);
  EXPECT_EQ(summaries[2].median, 3);
}
