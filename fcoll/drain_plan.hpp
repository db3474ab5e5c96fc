#pragma once

#include <span>
#include <vector>

#include "logstore/pool/format.hpp"

namespace pmembb {

// The standard hints that steer a drain. 0 means not given.
struct DrainHints {
  uint64_t striping_unit = 0;
  uint64_t striping_factor = 0;
  uint64_t cb_nodes = 0;
  uint64_t cb_buffer_size = 0;
};

// Splits a file into stripe-aligned domains, and gives each to a rank on the node that holds most of its bytes. Each
// node bids for every domain from its own segments' summaries, and one reduction picks the winners, so no rank learns
// another's extents. It does not communicate itself.
class DrainPlan {
 public:
  // A rank's place among the draining ranks.
  struct Place {
    uint32_t node;
    uint32_t node_count;
    uint32_t rank_on_node;
    uint32_t ranks_on_node;
  };

  // `block_size` is the file system's.
  DrainPlan(const Extent& span, uint64_t block_size, const DrainHints& hints, const Place& place);

  // The size of the writes.
  uint64_t block_size() const { return block_size_; }
  size_t domain_count() const { return domain_count_; }
  Extent domain(size_t index) const;

  // This node's bids, given the table entries of its sealed segments.
  std::vector<uint64_t> bids(std::span<const SegmentEntry> segments) const;
  // This rank's domains, given the greatest bid for each.
  std::vector<Extent> domains_won(std::span<const uint64_t> best_bids) const;

 private:
  Extent span_;
  Place place_;
  uint32_t bidding_nodes_;
  uint32_t aggregators_on_node_;
  uint64_t block_size_;
  uint64_t domain_size_;
  FileOffset origin_;
  size_t domain_count_;
};

// The indexes of the holders, given by their bounds, that may hold bytes of `domains`.
std::vector<size_t> holders_meeting(std::span<const Extent> domains, std::span<const Extent> bounds);

}  // namespace pmembb
