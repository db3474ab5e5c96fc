#include "fcoll/drain_plan.hpp"

#include <gtest/gtest.h>

#include <map>

namespace pmembb {
namespace {

constexpr uint32_t kNodes = 4;
constexpr uint32_t kRanksPerNode = 3;
constexpr uint64_t kShare = 256 * kMiB;

using Assignment = std::map<FileOffset, std::tuple<FileOffset, uint32_t, uint32_t>>;  // first: end, node, rank

// Runs the plan on every rank, with one run of data on each node. A slow link is between nodes 0 and 1.
Assignment assign(const std::function<Pattern(uint32_t node)>& held_by, const DrainHints& hints = {},
                  bool slow_link = false) {
  const Extent span{held_by(0).start, held_by(kNodes - 1).bounds().end};
  const auto plan = [&](uint32_t node, uint32_t rank) {
    return DrainPlan(span, {kPage}, hints, {node, kNodes, rank, kRanksPerNode});
  };
  std::vector<uint64_t> best(plan(0, 0).bid_count());
  for (uint32_t node = 0; node < kNodes; ++node) {
    const Pattern run = held_by(node);
    SegmentEntry entry;
    entry.freed_below = 0;
    entry.first = run.start;
    entry.end = run.bounds().end;
    entry.bytes = run.bytes();
    entry.stride = run.stride;
    entry.shape = uint64_t{1} << 32 | run.length;
    std::vector<DrainPlan::SlowHolder> slow;
    if (slow_link && node < 2) slow.push_back({held_by(1 - node).bounds(), held_by(1 - node).bytes(), 4});
    std::ranges::transform(best, plan(node, 0).bids({&entry, 1}, slow), best.begin(), std::ranges::max);
  }
  plan(0, 0).even_out(best);
  Assignment domains;
  for (uint32_t rank = 0; rank < kNodes * kRanksPerNode; ++rank) {
    for (const auto& [domain, stripes] : plan(rank / kRanksPerNode, rank % kRanksPerNode).domains_won(best)) {
      EXPECT_TRUE(domains.try_emplace(domain.first, domain.end, rank / kRanksPerNode, rank).second);
    }
  }
  FileOffset covered = span.first;
  for (const auto& [first, rest] : domains) EXPECT_EQ(first, std::exchange(covered, std::get<0>(rest)));
  EXPECT_EQ(covered, span.end);
  return domains;
}

Pattern segmented(uint32_t node) { return {node * kShare, kMiB, kMiB, kShare / kMiB}; }
Pattern strided(uint32_t node) { return {100 + node * uint64_t{47008}, 47008, kNodes * 47008, 5000}; }

std::map<uint32_t, uint64_t> bytes_by_rank(const Assignment& domains) {
  std::map<uint32_t, uint64_t> bytes;
  for (const auto& [first, rest] : domains) bytes[std::get<2>(rest)] += std::get<0>(rest) - first;
  return bytes;
}

TEST(DrainPlan, LeavesSegmentedDataOnItsNode) {
  for (const auto& [first, rest] : assign(segmented)) EXPECT_EQ(std::get<1>(rest), first / kShare);
}

TEST(DrainPlan, SharesInterleavedDataEvenly) {
  const auto bytes = bytes_by_rank(assign(strided));
  ASSERT_EQ(bytes.size(), kNodes * kRanksPerNode);
  for (const auto& [rank, share] : bytes) EXPECT_NEAR(share, 47008.0 * 5000 / kRanksPerNode, 12 * kMiB);
}

TEST(DrainPlan, KeepsInterleavedDataOffASlowLinkAndSegmentedDataOnItsNode) {
  std::map<uint32_t, uint64_t> bytes;
  for (const auto& [first, rest] : assign(strided, {}, true)) bytes[std::get<1>(rest)] += std::get<0>(rest) - first;
  EXPECT_EQ(bytes[0] + bytes[1], 0);
  EXPECT_GT(std::min(bytes[2], bytes[3]), 0.4 * (bytes[2] + bytes[3]));
  EXPECT_EQ(assign(segmented, {}, true), assign(segmented));
}

TEST(DrainPlan, KnowsHowFarEachHolderIsWrittenAfterAnEarlyStop) {
  const DrainPlan plan({0, 4 * kMiB}, {kMiB}, {}, {0, 2, 0, 1});
  const std::vector<uint64_t> winners{0, 0, 1, 1};
  ASSERT_EQ(plan.bid_count(), winners.size());
  const std::vector<FileOffset> done{kMiB + 5, 3 * kMiB};
  EXPECT_EQ(plan.written_below(winners, done, {0, 4 * kMiB}), kMiB + 5);
  EXPECT_EQ(plan.written_below(winners, done, {2 * kMiB, 4 * kMiB}), 3 * kMiB);
  EXPECT_EQ(plan.written_below(winners, done, {2 * kMiB, 3 * kMiB}), kEndOfLog);
}

TEST(DrainPlan, GivesEachTargetOfEachComponentToOneNodeInWholeStripes) {
  const Striping striping{kPage, {{{8 * kMiB, kMiB, 1}, {64 * kMiB, kMiB, 3}, {kEndOfLog, 2 * kMiB, 10}}}};
  const Extent span{100, 700 * kMiB + 5};
  std::map<FileOffset, FileOffset> stretches;
  std::map<std::pair<FileOffset, uint64_t>, uint32_t> node_of_target;
  for (uint32_t rank = 0; rank < kNodes * kRanksPerNode; ++rank) {
    const uint32_t node = rank / kRanksPerNode;
    const DrainPlan plan(span, striping, {}, {node, kNodes, rank % kRanksPerNode, kRanksPerNode});
    EXPECT_EQ(plan.bid_count(), 0);
    for (auto [rest, stripes] : plan.domains_won({})) {
      for (Extent part; !(part = stripes.part_of(rest)).empty(); rest.first = part.end) {
        EXPECT_TRUE(stretches.emplace(part.first, part.end).second);
        const auto& [end, unit, targets] = *std::ranges::upper_bound(std::span(striping.components).first(3),
                                                                     part.first, {}, &Striping::Component::end);
        EXPECT_TRUE(part.first == span.first || part.first % unit == 0);
        for (uint64_t stripe = part.first / unit; stripe * unit < part.end; ++stripe) {
          EXPECT_EQ(node_of_target.try_emplace({end, stripe % targets}, node).first->second, node);
        }
      }
    }
  }
  FileOffset covered = span.first;
  for (const auto& [first, end] : stretches) EXPECT_EQ(first, std::exchange(covered, end));
  EXPECT_EQ(covered, span.end);
}

TEST(DrainPlan, KnowsHowFarTargetsAreWrittenAfterAnEarlyStop) {
  const DrainPlan plan({0, 64 * kMiB}, {kPage, {{{kEndOfLog, kMiB, 2}}}}, {}, {0, 2, 0, 1});
  EXPECT_EQ(plan.written_below({}, std::vector{9 * kMiB, 20 * kMiB}, {}), 10 * kMiB);
  EXPECT_EQ(plan.written_below({}, std::vector{kEndOfLog, 20 * kMiB}, {}), 21 * kMiB);
}

TEST(DrainPlan, AlignsToStripes) {
  for (const auto& [first, rest] : assign(strided, {.striping_unit = 3 * kMiB}))
    EXPECT_TRUE(first == 100 || first % (3 * kMiB) == 0);
}

TEST(DrainPlan, UsesAsManyAggregatorsAsHinted) {
  for (const uint64_t count : {1, 3, 6}) EXPECT_EQ(bytes_by_rank(assign(strided, {.cb_nodes = count})).size(), count);
  EXPECT_EQ(bytes_by_rank(assign(strided, {.striping_factor = 8})).size(), 8);
}

TEST(DrainPlan, WritesWholeStripesOfTheHintedSize) {
  EXPECT_EQ(
      DrainPlan({0, kGiB}, {kPage}, {.striping_unit = kMiB, .cb_buffer_size = 2500 * kKiB}, {0, 1, 0, 1}).block_size(),
      2 * kMiB);
  EXPECT_LE(DrainPlan({0, kGiB}, {kGiB}, {}, {0, 1, 0, 1}).block_size(), 16 * kMiB);
}

}  // namespace
}  // namespace pmembb
