#include <gtest/gtest.h>

#include <set>

#include "logstore/drain/reclaim.hpp"
#include "tests/logstore/log_fixture.hpp"

namespace pmembb {
namespace {

TEST(Pattern, AgreesWithItsBytes) {
  Dice dice(1);
  const auto roll = [&] {
    const uint64_t length = 1 + dice.below(4);
    return Pattern{dice.below(40), length, length + dice.below(6), 1 + dice.below(8)};
  };
  const auto bytes_of = [](const Pattern& pattern) {
    std::set<FileOffset> bytes;
    for (uint64_t i = 0; i < pattern.bytes(); ++i)
      bytes.insert(pattern.piece(i / pattern.length).first + i % pattern.length);
    return bytes;
  };
  for (int round = 0; round < 20000; ++round) {
    const Pattern a = roll();
    const Pattern b = roll();
    const auto in_b = bytes_of(b);
    const auto in_a = bytes_of(a);
    ASSERT_EQ(a.touches(b), std::ranges::any_of(in_a, [&](FileOffset byte) { return in_b.contains(byte); })) << round;
    const Extent extent = b.bounds();
    ASSERT_EQ(a.bytes_within(extent), std::distance(in_a.lower_bound(extent.first), in_a.lower_bound(extent.end)))
        << round;
  }
}

class IndexTest : public LogFixture {};

TEST_F(IndexTest, FollowsAModelThroughWritesAndPartialDrains) {
  Dice dice(2);
  std::array writers{Appender(log_), Appender(log_), Appender(log_)};
  const auto index = index_of(log_);
  std::string model;
  for (int step = 0; step < 1500; ++step) {
    Pattern pattern = dice.pattern(30000);
    Appender& writer = writers.at(dice.below(3));
    for (uint64_t repeats = 1 + dice.below(4); repeats > 0;
         --repeats, pattern.start += pattern.count * pattern.stride) {
      const std::string data = dice.bytes(pattern.bytes());
      ASSERT_TRUE(append(writer, pattern, data));
      paint(model, pattern, data);
    }
    if (dice.below(40) == 0) drain_log(*file_, log_, {.range = {0, dice.below(60000)}});
    if (dice.below(4) != 0) continue;
    index->refresh(FileIndex::Poll::kThisNode);
    ASSERT_TRUE(overlaid(contents_of(scratch_ / "file"), *index) == model) << step;
  }
  drain_log(*file_, log_);
  EXPECT_TRUE(contents_of(scratch_ / "file") == model);
  EXPECT_TRUE(log_.segments().empty());
}

TEST_F(IndexTest, FollowsAModelWhileOverwrittenRecordsAreReclaimed) {
  Dice dice(3);
  std::array writers{Appender(log_), Appender(log_)};
  const auto index = index_of(log_);
  std::string model;
  for (int step = 0; step < 6000; ++step) {
    // Most writes go to a few bytes, so that each segment keeps some latest ones.
    const Pattern pattern = step % 100 == 0 ? Pattern{model.size(), 50} : dice.pattern(3000);
    const std::string data = dice.bytes(pattern.bytes());
    ASSERT_TRUE(append(writers.at(dice.below(2)), pattern, data));
    paint(model, pattern, data);
    if (step % 200 != 199) continue;
    if (step % 600 == 599) {
      writers[0].seal();
      ASSERT_TRUE(is_mostly_overwritten(log_));
      reclaim_overwritten(log_);
      ASSERT_LE(log_.segments().size(), 4) << step;
    }
    index->refresh(FileIndex::Poll::kThisNode);
    ASSERT_TRUE(overlaid("", *index) == model) << step;
  }
  drain_log(*file_, log_);
  EXPECT_TRUE(contents_of(scratch_ / "file") == model);
}

TEST_F(IndexTest, ALogWithoutOverlapsIsNotTakenForOverwritten) {
  Appender writer(log_);
  for (uint64_t step = 0; step < 3000; ++step) ASSERT_TRUE(append(writer, {step * 7919 % 3000 * 10, 10}, "0123456789"));
  writer.seal();
  EXPECT_FALSE(is_mostly_overwritten(log_));
}

TEST_F(IndexTest, ForgetsARewrittenHeaderOfWhichOnlyAFieldIsRead) {
  Dice dice(5);
  Appender writer(log_);
  const auto index = index_of(log_);
  Resolution resolution;
  for (int step = 0; step < 3000; ++step) {
    const std::string header = dice.bytes(512);
    ASSERT_TRUE(append(writer, {0, header.size()}, header));
    index->refresh(FileIndex::Poll::kThisNode);
    index->resolve({100, 108}, resolution);
    const Piece& piece = resolution.pieces.at(0);
    ASSERT_EQ(std::memcmp(index->segment(piece.segment).payload + piece.position, &header[100], 8), 0) << step;
  }
  EXPECT_LT(index->memory(), 3000 * sizeof(pmembb::Run) / 4);
}

TEST_F(IndexTest, ForgetsRewrittenPiecesBetweenThoseThatAreRead) {
  std::array writers{Appender(log_), Appender(log_)};
  const auto index = index_of(log_);
  Resolution resolution;
  for (int step = 0; step < 3000; ++step) {
    for (uint64_t rank = 0; rank < 2; ++rank)
      ASSERT_TRUE(append(writers.at(rank), {rank * 8, 8, 16, 4}, std::string(32, 'x')));
    index->refresh(FileIndex::Poll::kThisNode);
    index->resolve({16, 24}, resolution);
    ASSERT_EQ(resolution.pieces.size(), 1) << step;
  }
  EXPECT_LT(index->memory(), 3000 * sizeof(pmembb::Run) / 4);
}

TEST_F(IndexTest, OverItsBudgetKnowsItsScopeAndTheBounds) {
  constexpr uint64_t kBudget = 16;
  Dice dice(4);
  FileIndex index(pool_, kBudget);
  index.set_scope(kNowhere);
  index.set_holders(std::array{Holder::of(log_)});
  std::array writers{Appender(log_), Appender(log_)};
  std::string model;
  for (uint64_t step = 0; step < 600; ++step) {
    Pattern pattern = dice.pattern(1000);
    pattern.start += step * 200;
    const std::string data = dice.bytes(pattern.bytes());
    Appender& writer = writers.at(dice.below(2));
    ASSERT_TRUE(append(writer, pattern, data));
    paint(model, pattern, data);
    if (dice.below(3) != 0) writer.seal();
    if (step % 250 == 249) drain_log(*file_, log_, {.range = {0, step * 50}});

    const FileOffset first = dice.below(model.size());
    const Extent wanted{first, std::min<uint64_t>(model.size(), first + 3000)};
    index.refresh(FileIndex::Poll::kAll);
    if (index.focus(wanted)) index.refresh(FileIndex::Poll::kAll);
    ASSERT_EQ(index.bounds().end, model.size());
    std::string real = contents_of(scratch_ / "file");
    real.resize(model.size());
    ASSERT_TRUE(overlaid(real, index).substr(first, wanted.size()) == model.substr(first, wanted.size())) << step;
  }
  EXPECT_LT(index.snapshots()[0].items().size(), log_.segments().size() / 2);
}

TEST_F(IndexTest, FindsAnOverlapInAnyWindow) {
  FileLog other = *buffered(pool_, scratch_ / "other")->begin_writing(DrainMode::kManual);
  const auto write = [&](const FileLog& log, FileOffset offset) {
    Appender appender(log);
    EXPECT_TRUE(append(appender, {offset, 2}, "xy"));
    appender.seal();
  };
  const auto overlaps = [&] {
    FileIndex index(pool_, 4);
    index.set_scope(kNowhere);
    index.set_holders(std::array{Holder::of(log_), Holder::of(other)});
    index.refresh(FileIndex::Poll::kAll);
    return index.overlaps_others(Holder::of(log_));
  };
  for (uint64_t i = 0; i < 200; ++i) write(i % 2 == 0 ? log_ : other, i * 1000);
  EXPECT_FALSE(overlaps());
  write(other, 150'001);
  EXPECT_TRUE(overlaps());
}

TEST_F(IndexTest, ARegularPatternCostsNothingForEachWrite) {
  Appender appender(log_);
  constexpr uint64_t kWrites = 200'000;
  for (uint64_t i = 0; i < kWrites; ++i) ASSERT_TRUE(append(appender, {i * 64, 16, 32, 2}, std::string(32, 'x')));
  log_.seal();
  const auto index = index_of(log_);
  EXPECT_EQ(overlaid("", *index).size(), kWrites * 64 - 16);
  EXPECT_LT(index->memory(), log_.segments().size() * 512);
}

TEST_F(IndexTest, ARandomWriteCosts48Bytes) {
  Dice dice(3);
  Appender appender(log_);
  constexpr uint64_t kWrites = 100'000;
  for (uint64_t i = 0; i < kWrites; ++i) ASSERT_TRUE(append(appender, {dice.below(kMiB) * 8, 1 + i % 2}, "xy"));
  log_.seal();
  const auto index = index_of(log_);
  overlaid("", *index);
  EXPECT_LE(index->memory(), kWrites * 48 + log_.segments().size() * 512);
}

TEST_F(IndexTest, FindsTheNextLoggedByteWithoutLookingFarBeyondIt) {
  Appender appender(log_);
  constexpr uint64_t kWrites = 100'000;
  for (uint64_t i = 0; i < kWrites; ++i) ASSERT_TRUE(append(appender, {1000 + i * 8, 1 + i % 2}, "xy"));
  log_.seal();
  const auto index = index_of(log_);
  EXPECT_EQ(index->next_logged(0), 1000);
  EXPECT_LT(index->memory(), kWrites * 48 / 10);
}

TEST_F(IndexTest, KeepsOnlyItsScopeOfTooManyRandomWrites) {
  constexpr uint64_t kWrites = 100'000;
  constexpr uint64_t kScope = 50'000;
  Dice dice(6);
  Appender appender(log_);
  std::string model(20 * kScope, '\0');
  for (uint64_t i = 0; i < kWrites; ++i) {
    const Pattern pattern{dice.below(model.size() - 8), 1 + dice.below(8)};
    const std::string data = dice.bytes(pattern.length);
    ASSERT_TRUE(append(appender, pattern, data));
    paint(model, pattern, data);
  }
  log_.seal();
  FileIndex index(pool_, 125);
  index.set_holders(std::array{Holder::of(log_)});
  index.refresh(FileIndex::Poll::kAll);
  EXPECT_FALSE(index.fits({0, 1000}));
  EXPECT_LT(index.memory(), kWrites * 48 * 3 / 4);
  for (FileOffset first = 0; first < model.size(); first += kScope) {
    if (index.set_scope({first, first + kScope})) index.refresh(FileIndex::Poll::kAll);
    index.load_scope();
    const std::string seen = overlaid(std::string(model.size(), '\0'), index);
    ASSERT_TRUE(seen.substr(first, kScope) == model.substr(first, kScope)) << first;
    EXPECT_TRUE(first == 0 || index.memory() < kWrites * 48 / 10) << index.memory();
  }
}

TEST_F(IndexTest, TakesLogsThatDoNotFitToOverlap) {
  FileLog other = *buffered(pool_, scratch_ / "other")->begin_writing(DrainMode::kManual);
  std::array writers{Appender(log_), Appender(other)};
  for (uint64_t i = 0; i < 5000; ++i) ASSERT_TRUE(append(writers.at(i % 2), {i * i, 1}, "x"));
  for (Appender& writer : writers) writer.seal();
  for (const uint64_t budget : {10, 1000}) {
    FileIndex index(pool_, budget);
    index.set_holders(std::array{Holder::of(log_), Holder::of(other)});
    index.refresh(FileIndex::Poll::kAll);
    EXPECT_EQ(index.overlaps_others(Holder::of(log_)), budget == 10);
  }
}

TEST_F(IndexTest, HiddenRecordsAreLookedAtOnce) {
  Appender appender(log_);
  const auto index = index_of(log_);
  Resolution resolution;
  for (int i = 0; i < 10; ++i) ASSERT_TRUE(append(appender, {8, 4}, "head"));
  index->refresh(FileIndex::Poll::kThisNode);
  index->resolve({0, 100}, resolution);
  EXPECT_TRUE(resolution.contested);
  index->resolve({0, 100}, resolution);
  EXPECT_FALSE(resolution.contested);
  EXPECT_EQ(resolution.pieces.size(), 1);
}

TEST_F(IndexTest, NoticesThatWhatItReadHasBeenRetired) {
  Appender appender(log_);
  ASSERT_TRUE(append(appender, {0, 3}, "old"));
  const auto index = index_of(log_);
  EXPECT_TRUE(index->validate());
  index->depend_on(0);
  drain_log(*file_, log_);
  EXPECT_FALSE(index->validate());
  index->refresh(FileIndex::Poll::kThisNode);
  EXPECT_TRUE(index->empty());
}

}  // namespace
}  // namespace pmembb
