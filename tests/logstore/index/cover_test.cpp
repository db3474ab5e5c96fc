#include "logstore/index/cover.hpp"

#include <gtest/gtest.h>

#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

TEST(Cover, HasEveryByteOfItsPatterns) {
  Dice dice(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<Pattern> patterns(1 + dice.below(6));
    for (Pattern& pattern : patterns) {
      const uint64_t stride = 8 + 5 * dice.below(2);
      pattern = {dice.below(60), 1 + dice.below(stride - 1), stride, 1 + dice.below(4)};
    }
    const Cover cover(patterns);
    for (FileOffset offset = 0; offset < 120; ++offset) {
      const Extent byte{offset, offset + 1};
      const bool there = std::ranges::any_of(patterns, [&](const Pattern& pattern) { return pattern.touches(byte); });
      ASSERT_TRUE(!there || cover.touches(Cover(byte))) << round << " " << offset;
    }
  }
}

TEST(Cover, LeavesOutWhatLiesBetweenTheRanksOfANode) {
  const Cover cover(std::vector<Pattern>{{100, 10, 1000, 50}, {110, 10, 1000, 50}, {50'100, 10, 1000, 50}});
  EXPECT_TRUE(cover.touches(Cover(Extent{70'105, 70'106})));
  EXPECT_FALSE(cover.touches(Cover(Extent{70'120, 71'100})));
}

}  // namespace
}  // namespace pmembb
