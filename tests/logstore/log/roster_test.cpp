#include "logstore/log/roster.hpp"

#include <gmock/gmock.h>

#include "tests/logstore/log_fixture.hpp"

namespace pmembb {
namespace {

class RosterTest : public LogFixture {
 protected:
  static Follower follower(uint32_t number) { return {{number, number % 7, 1000 + number}, {'n', 'o', 'd', 'e'}}; }
  Roster::Copy copy() { return Roster::read(pool_, std::array{Holder::of(log_)}).front(); }

  Roster roster_{log_};
};

TEST_F(RosterTest, TakesFollowersUntilItsSegmentIsFullAndUsesTheirPlacesAgain) {
  uint32_t count = 0;
  while (roster_.add(follower(count))) ++count;
  EXPECT_EQ(count, pool_.geometry().segment_size / sizeof(RosterEntry));
  EXPECT_TRUE(roster_.add(follower(3)));  // It is there already.
  roster_.strike_off(std::array{follower(5).address.token});
  EXPECT_TRUE(roster_.add(follower(count)));
  EXPECT_EQ(copy().followers.size(), count);
  EXPECT_EQ(copy().followers[5].address, follower(count).address);
  EXPECT_TRUE(log_.segments().empty() && pool_.damaged_segments().empty());
}

TEST_F(RosterTest, KeepsAnEmptyHomeUntilItsLastFollowerHasGone) {
  ASSERT_TRUE(roster_.add(follower(1)));
  log_.add_writers(-1);
  file_->remove_if_unused(log_);
  ASSERT_TRUE(log_.live());
  roster_.strike_off(std::array{follower(1).address.token});
  file_->remove_if_unused(log_);
  EXPECT_FALSE(pool_.holds_files());
  EXPECT_TRUE(Marks(file_->real()).logs().empty());
}

TEST_F(RosterTest, AHomeThatHasToLeaveGivesItsFollowersMarks) {
  ASSERT_TRUE(roster_.add(follower(1)) && roster_.add(follower(2)));
  const DrainLock lock = DrainLock::take(log_);
  file_->discard(log_);
  EXPECT_THAT(Marks(file_->real()).logs(), testing::ElementsAre(follower(1).address, follower(2).address));
  EXPECT_EQ(Marks(file_->real()).location(follower(1).address), "node");
  EXPECT_FALSE(copy().home_is_live);
}

TEST_F(RosterTest, DamageIsNotTakenForAMissingFollower) {
  ASSERT_TRUE(roster_.add(follower(1)));
  EXPECT_FALSE(copy().damaged);
  pool_.at<RosterEntry>(pool_.geometry().payload(0)).pool = 2;
  EXPECT_TRUE(copy().damaged);
}

}  // namespace
}  // namespace pmembb
