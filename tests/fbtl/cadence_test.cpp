#include "fbtl/cadence.hpp"

#include <gtest/gtest.h>

namespace pmembb {
namespace {

constexpr uint64_t kLogCost = 200'000;
constexpr uint64_t kWrite = 2'000;

class CadenceTest : public testing::Test {
 protected:
  // Writes with `gap` between them. Returns after how many logging begins, or 0 if it never does.
  uint64_t writes_until_burst(uint64_t gap, uint64_t write_time = kWrite) {
    for (uint64_t count = 1; count <= 100'000; ++count) {
      const uint64_t start = now_ + gap;
      now_ = start + write_time;
      if (cadence_.note_direct(start, now_, 0)) return count;
    }
    return 0;
  }

  // Returns how many writes it took to begin a burst, of which `logged` more then went to the log.
  uint64_t burst(uint64_t logged, uint64_t drain_time = 0) {
    const uint64_t direct = writes_until_burst(0);
    cadence_.begin_burst(8);
    cadence_.note_logged(logged);
    cadence_.restart(drain_time);
    return direct;
  }

  Cadence cadence_{kLogCost};
  uint64_t now_ = kSecond;
};

TEST_F(CadenceTest, QuickWritesAreABurstOnceTheyHaveCostAsMuchAsALog) {
  EXPECT_EQ(writes_until_burst(kWrite), kLogCost / kWrite);
}

TEST_F(CadenceTest, WritesWithComputingBetweenThemNeverAre) { EXPECT_EQ(writes_until_burst(20 * kWrite), 0); }

TEST_F(CadenceTest, AFewWritesAreNoBurstHoweverSlowTheFileSystem) { EXPECT_EQ(writes_until_burst(0, kSecond), 8); }

TEST_F(CadenceTest, ACallWithManyPiecesIsABurstFromItsFirst) {
  EXPECT_TRUE(cadence_.times_next(999));
  EXPECT_TRUE(cadence_.note_direct(now_, now_ + kWrite, 999));
  EXPECT_FALSE(Cadence(kLogCost).note_direct(now_, now_ + kWrite, 20));
}

TEST_F(CadenceTest, ShortBurstsRaiseTheBarAndLongOnesLowerIt) {
  const uint64_t first = burst(10);
  EXPECT_EQ(burst(10), 2 * first);
  EXPECT_EQ(burst(1'000'000), 4 * first);
  EXPECT_EQ(burst(1'000'000), 2 * first);
  EXPECT_EQ(burst(1'000'000), first);
  EXPECT_EQ(burst(0), first);
}

TEST_F(CadenceTest, ALongBurstRaisesTheBarIfItsDrainTakesAsLongAsItsWritesWould) {
  const uint64_t first = burst(1'000'000, 1'000'000 * kWrite);
  EXPECT_EQ(burst(0), 2 * first);
}

}  // namespace
}  // namespace pmembb
