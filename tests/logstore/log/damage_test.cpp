#include <gtest/gtest.h>

#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

// Three records of 100 bytes, of which the first two are synced, in a pool whose job has died.
class Damaged : public testing::Test {
 protected:
  Damaged() {
    Pool pool({.path = scratch_.path(), .size = kSmallestPool, .job = 1});
    Appender appender(*buffered(pool, scratch_ / "file")->begin_writing(DrainMode::kKeep));
    for (const int i : {0, 1, 2}) {
      append(appender, {i * uint64_t{100}, 100}, std::string(100, static_cast<char>('a' + i)));
      if (i == 1) pool.segment(0).durable = 2;
    }
    pool_file_ = pool.file().path();
  }

  void flip(LogOffset offset) {
    std::fstream file(pool_file_, std::ios::in | std::ios::out);
    const auto place = static_cast<std::streamoff>(offset);
    const int byte = file.seekg(place).get();
    file.seekp(place).put(static_cast<char>(byte ^ 0x10));
  }

  // What a drain would write, with dots for holes.
  std::string recover(bool rebooted) {
    Pool pool({.path = scratch_.path(), .job = 2, .boot = rebooted ? std::optional(1) : std::nullopt});
    FileLog log = FileLog::all(pool).at(0);
    log.recover();
    damage_ = log.verify(UINT64_MAX, {});
    lost_segments_ = pool.damaged_segments().size();
    const std::string file = overlaid(std::string(300, '.'), *index_of(log));
    return {file[0], file[150], file[299]};
  }

  Scratch scratch_;
  const Geometry geometry_{kSmallestPool};
  std::string pool_file_;
  std::vector<Damage> damage_;
  size_t lost_segments_ = 0;
};

TEST_F(Damaged, NothingKeepsEveryRecord) {
  EXPECT_EQ(recover(true), "abc");
  EXPECT_TRUE(damage_.empty());
}

TEST_F(Damaged, TornLastRecordIsDropped) {
  flip(geometry_.payload(0) + 250);
  EXPECT_EQ(recover(true), "ab.");
  EXPECT_TRUE(damage_.empty());
}

TEST_F(Damaged, UnsyncedRecordIsReportedIfThePowerStayedOn) {
  flip(geometry_.payload(0) + 250);
  EXPECT_EQ(recover(false), "ab.");
  ASSERT_EQ(damage_.size(), 1);
  EXPECT_EQ(damage_[0].extent, (Extent{200, 300}));
}

TEST_F(Damaged, PayloadIsReportedWithItsRangeAndTheRestIsSaved) {
  flip(geometry_.payload(0) + 150);
  EXPECT_EQ(recover(true), "a.c");
  ASSERT_EQ(damage_.size(), 1);
  EXPECT_EQ(damage_error("f", damage_).what(), std::string("the log of 'f' is damaged at bytes 100 to 199"));
}

TEST_F(Damaged, RecordHeaderIsReportedAndTheRestIsSaved) {
  flip(geometry_.record(0, 1) + offsetof(Record, start));
  EXPECT_EQ(recover(true), "a.c");
  ASSERT_EQ(damage_.size(), 1);
  EXPECT_FALSE(damage_[0].exact);
}

TEST_F(Damaged, GenerationIsReported) {
  flip(geometry_.entry(0) + offsetof(SegmentEntry, generation));
  EXPECT_EQ(recover(true), "...");
  EXPECT_FALSE(damage_.empty());
}

TEST_F(Damaged, RecordCountIsReported) {
  flip(geometry_.entry(0) + offsetof(SegmentEntry, state));
  recover(false);
  EXPECT_FALSE(damage_.empty());
}

TEST_F(Damaged, ClipIsReported) {
  flip(geometry_.entry(0) + (offsetof(SegmentEntry, freed_below) + 2));
  EXPECT_EQ(recover(true), "...");
  EXPECT_FALSE(damage_.empty());
}

TEST_F(Damaged, SegmentOwnerIsReportedForThePool) {
  flip(geometry_.entry(0) + (offsetof(SegmentEntry, token) + 4));
  recover(true);
  EXPECT_EQ(lost_segments_, 1);
}

TEST_F(Damaged, SummaryDoesNoHarm) {
  recover(false);
  flip(geometry_.entry(0) + offsetof(SegmentEntry, first));
  EXPECT_EQ(recover(false), "abc");
}

}  // namespace
}  // namespace pmembb
