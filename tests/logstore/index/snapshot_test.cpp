// Reading another node's log while that node goes on using it.
#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

#include "tests/logstore/log_fixture.hpp"

namespace pmembb {
namespace {

// Takes the words of each read in a random order, and lets the holder work in the middle of it.
class BusyPool : public RemotePool {
 public:
  BusyPool(Pool& pool, std::function<void()> work) : pool_(pool), work_(std::move(work)) {}

  const Geometry& geometry() const override { return pool_.geometry(); }
  void wait() override {}

  void get(uint64_t /*token*/, LogOffset offset, void* target, size_t size) override {
    if (patience-- == 0) throw Error(Cause::kIo, "the reader is starving");
    std::vector<size_t> words(size / sizeof(Word));
    std::iota(words.begin(), words.end(), 0);
    std::ranges::shuffle(words, engine_);
    const size_t interruption = engine_() % words.size();
    for (const size_t word : words) {
      if (word == interruption && busy) work_();
      const size_t at = word * sizeof(Word);
      std::memcpy(static_cast<std::byte*>(target) + at, pool_.address(offset + at), sizeof(Word));
    }
  }

  bool busy = false;
  int patience = 0;  // In reads.

 private:
  Pool& pool_;
  std::function<void()> work_;
  std::mt19937_64 engine_{1};
};

// The parameter is the index's budget. A small one makes it read through the zones.
class SnapshotTest : public LogFixture, public testing::WithParamInterface<uint64_t> {};

TEST_P(SnapshotTest, HasEveryEarlierWriteThoughSegmentsNeverStopChanging) {
  Dice dice(5);
  std::array writers{Appender(log_), Appender(log_)};
  std::string model;
  BusyPool remote(pool_, [&] {
    for (Appender& writer : writers) {
      const std::string data = dice.bytes(1 + dice.below(50));
      ASSERT_TRUE(append(writer, {model.size(), data.size()}, data));
      model += data;
      if (dice.below(3) != 0) writer.seal();
    }
  });
  for (int round = 0; round < 300; ++round) {
    FileIndex index(pool_, GetParam());
    const Extent scope = round % 2 == 0 ? Extent{model.size() * 3 / 4, kEndOfLog - 1} : Extent{0, model.size() / 2};
    index.set_scope(scope);
    index.set_holders(std::array{Holder{&remote, log_.slot(), log_.token()}});
    for (int refresh = 0; refresh < 3; ++refresh) {
      const size_t earlier = model.size();
      remote.busy = refresh < 2;
      remote.patience = 200;
      index.refresh(FileIndex::Poll::kAll);
      remote.busy = false;
      remote.patience = INT_MAX;
      ASSERT_GE(index.bounds().end, earlier) << round;
      ASSERT_LE(index.bounds().end, model.size()) << round;
      std::string seen = overlaid(contents_of(scratch_ / "file"), index);
      seen.resize(earlier);
      ASSERT_TRUE(seen.substr(scope.first, scope.size()) == model.substr(0, earlier).substr(scope.first, scope.size()))
          << round;
    }
    for (Appender& writer : writers) writer.seal();
    drain_log(*file_, log_);  // The next round finds old summaries in the entries that it takes.
  }
}

INSTANTIATE_TEST_SUITE_P(Budgets, SnapshotTest, testing::Values(FileIndex::kBudget, 1));

TEST_F(SnapshotTest, KnowsTheBoundsOfASegmentThatIsSealedAtAnyMoment) {
  for (uint64_t moment = 1; moment < 40; ++moment) {
    Appender writer(log_);
    ASSERT_TRUE(append(writer, {moment, 1}, "x"));
    uint64_t reads = 0;
    BusyPool remote(pool_, [&] {
      log_.add_writers(1);
      if (++reads == moment) writer.seal();
    });
    remote.busy = true;
    remote.patience = 200;
    FileIndex index(pool_, 1);
    index.set_scope(kNowhere);
    index.set_holders(std::array{Holder{&remote, log_.slot(), log_.token()}});
    index.refresh(FileIndex::Poll::kAll);
    EXPECT_EQ(index.bounds().end, moment + 1);
    writer.seal();
  }
}

TEST_F(SnapshotTest, IsNotDisturbedByThoseWhoOnlyWait) {
  const FileEntry::Polled& polled = log_.entry().polled;
  const DrainLock lock = DrainLock::take(log_);
  log_.freeze();
  ASSERT_TRUE(log_.frozen());
  const uint64_t version = polled.version;
  EXPECT_FALSE(log_.next_segment());
  EXPECT_EQ(polled.version, version);

  const uint64_t epoch = polled.epoch;
  log_.free_written();
  EXPECT_EQ(polled.epoch, epoch);
}

}  // namespace
}  // namespace pmembb
