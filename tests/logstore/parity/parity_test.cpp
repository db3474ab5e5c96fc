#include <gtest/gtest.h>

#include <deque>

#include "logstore/log/membership.hpp"
#include "logstore/parity/parity_plan.hpp"
#include "logstore/parity/rebuild_plan.hpp"
#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

// A node with one member, whose pool the others read directly.
struct SetNode : RemotePool {
  SetNode(uint64_t size, uint64_t number) : pool(volatile_pool(scratch.path(), size)) {
    const SetEntry set{{.unit_size = 31 * kKiB}, 1, 0, number};
    Membership(log).begin(set);
    Membership(log).seat(set);
  }

  const Geometry& geometry() const override { return pool.geometry(); }
  void get(uint64_t /*token*/, LogOffset offset, void* target, size_t size) override {
    std::copy_n(pool.address(offset), size, static_cast<std::byte*>(target));
  }
  void wait() override {}

  Scratch scratch;
  Pool pool;
  FileLog log = *FileLog::find_or_create(pool, {1}, "file", 0);
};

class Parity : public testing::Test {
 protected:
  // Each node writes to its own part of the file. Their segments differ in size.
  void write(Dice& dice, uint32_t count, const std::function<uint64_t(uint32_t)>& writes) {
    nodes_.clear();
    file_.clear();
    for (uint32_t node = 0; node < count; ++node) {
      Appender appender(nodes_.emplace_back(node % 3 == 2 ? 32 * kMiB : 4 * kMiB, node).log);
      for (uint64_t left = writes(node); left > 0; --left) {
        Pattern pattern = dice.pattern(kSpan);
        pattern.start += node * 2 * kSpan;
        const std::string data = dice.bytes(pattern.bytes());
        ASSERT_TRUE(append(appender, pattern, data));
        paint(file_, pattern, data);
      }
      appender.seal();
    }
  }

  std::vector<Survey> survey(const std::vector<uint32_t>& nodes) {
    std::vector<Survey> surveys(nodes.size());
    std::ranges::transform(nodes, surveys.begin(),
                           [&](uint32_t node) { return Survey::of(nodes_[node].log, node, true); });
    return surveys;
  }

  void run(const std::vector<uint32_t>& nodes, const Assignments& assignments) {
    for (size_t member = 0; member < nodes.size(); ++member) {
      Combiner combiner(nodes_[nodes[member]].log, [&](uint32_t node) { return &nodes_[node]; });
      for (const Combination& one : assignments.combinations[member])
        ASSERT_EQ(combiner.run(one), Combination::Outcome::kDone);
    }
  }

  std::vector<uint32_t> all_but(std::initializer_list<uint32_t> lost) const {
    std::vector<uint32_t> nodes;
    for (uint32_t node = 0; node < nodes_.size(); ++node) {
      if (std::ranges::count(lost, node) == 0) nodes.push_back(node);
    }
    return nodes;
  }

  void protect(uint32_t rows) {
    const ParityPlan plan(survey(all_but({})), rows, ParityPlan::Reach::kEverything);
    ASSERT_TRUE(plan.possible);
    run(all_but({}), plan.assignments);
    for (SetNode& node : nodes_) acknowledge(node.log, plan.notes, plan.shares);
  }

  RebuildPlan rebuild(const std::vector<uint32_t>& nodes) {
    RebuildPlan plan(survey(nodes), std::vector<uint32_t>(nodes.size()));
    run(nodes, plan.assignments);
    return plan;
  }

  // Their records, in the order of their stamps.
  std::string contents(const std::vector<uint32_t>& nodes) {
    std::multimap<Stamp, std::pair<Pattern, std::string_view>> records;
    for (const uint32_t node : nodes) {
      for (const Segment& segment : nodes_[node].log.segments()) {
        for (uint32_t index = 0; index < segment.records(); ++index) {
          const Record& record = segment.record(index);
          const auto* payload = reinterpret_cast<const char*>(segment.payload() + record.position);
          records.insert({record.stamp, {record.pattern(), {payload, record.bytes()}}});
        }
      }
    }
    std::string file;
    for (const auto& [stamp, record] : records) paint(file, record.first, record.second);
    return file;
  }

  static constexpr uint64_t kSpan = 64 * kKiB;
  std::deque<SetNode> nodes_;
  std::string file_;
};

TEST_F(Parity, AnyLossesThatItCoversAreRebuilt) {
  for (uint64_t seed = 1; seed <= 60; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const uint32_t rows = 1 + seed % 2;
    const uint32_t count = seed > 56 ? SetEntry::kMostMembers : rows + 1 + dice.below(5);
    write(dice, count, [&](uint32_t) { return dice.below(4) == 0 ? 0 : dice.below(40); });
    protect(rows);
    const uint32_t lost = dice.below(count);
    const auto survivors = all_but({lost, rows == 2 ? static_cast<uint32_t>(dice.below(count)) : lost});
    EXPECT_TRUE(rebuild(survivors).lost.empty());
    EXPECT_TRUE(contents(survivors) == file_);
    EXPECT_TRUE(rebuild(survivors).assignments.empty());
  }
}

TEST_F(Parity, WhatIsCoveredIsLeftAlone) {
  Dice dice(1);
  write(dice, 4, [](uint32_t) { return 50; });
  protect(2);
  const ParityPlan again(survey(all_but({})), 2, ParityPlan::Reach::kEverything);
  EXPECT_TRUE(again.possible && again.assignments.empty() && again.notes.empty());
  EXPECT_EQ(again.assignments.useless, std::vector<std::vector<uint32_t>>(4));
}

TEST_F(Parity, OnlyAcknowledgedUnitsCountAsLost) {
  Dice dice(1);
  write(dice, 4, [](uint32_t) { return 100; });
  const ParityPlan plan(survey(all_but({})), 1, ParityPlan::Reach::kEverything);
  run(all_but({}), plan.assignments);
  EXPECT_TRUE(rebuild(all_but({0, 1})).lost.empty());
  for (SetNode& node : nodes_) acknowledge(node.log, plan.notes, plan.shares);
  EXPECT_FALSE(rebuild(all_but({0, 1})).lost.empty());
}

TEST_F(Parity, DamagedParityIsPassedOverAndDamagedRecordsAreRepaired) {
  Dice dice(1);
  write(dice, 3, [](uint32_t node) { return node == 0 ? 1 : 0; });
  protect(2);
  for (const uint32_t node : {0, 1}) {
    const Segment segment = nodes_[node].log.segments().at(0);
    segment.payload()[node * ParityHeader::kRoom] ^= std::byte{1};
    segment.entry().verdict = static_cast<uint64_t>(Verdict::kUnchecked);
  }
  EXPECT_FALSE(contents({0}) == file_);
  rebuild(all_but({}));
  EXPECT_TRUE(contents({0}) == file_);
}

TEST_F(Parity, NothingIsCoveredBehindTheProgramUntilAllMembersHaveWritten) {
  Dice dice(1);
  write(dice, 4, [](uint32_t node) { return node == 3 ? 0 : 100; });
  EXPECT_TRUE(ParityPlan(survey(all_but({})), 1, ParityPlan::Reach::kWholeRounds).assignments.empty());
  write(dice, 4, [](uint32_t) { return 100; });
  const ParityPlan plan(survey(all_but({})), 1, ParityPlan::Reach::kWholeRounds);
  for (const std::vector<Combination>& own : plan.assignments.combinations) {
    ASSERT_FALSE(own.empty());
    EXPECT_EQ(own.front().stripe.count, 3);
  }
}

TEST(Sets, AreEvenAndLargeEnough) {
  using Parts = std::vector<Extent>;
  EXPECT_EQ(divide_into_sets(9, 8, 1), (Parts{{0, 4}, {4, 9}}));
  EXPECT_EQ(divide_into_sets(16, 8, 2), (Parts{{0, 8}, {8, 16}}));
  EXPECT_EQ(divide_into_sets(5, 2, 1), (Parts{{0, 2}, {2, 5}}));
  EXPECT_EQ(divide_into_sets(5, 4, 2), (Parts{{0, 5}}));
  EXPECT_EQ(divide_into_sets(2, 8, 2), Parts());
}

}  // namespace
}  // namespace pmembb
