#pragma once

#include <span>
#include <vector>

#include "logstore/file/striping.hpp"
#include "logstore/pool/format.hpp"

namespace pmembb {

// The standard hints that steer a drain. 0 means not given.
struct DrainHints {
  uint64_t striping_unit = 0;
  uint64_t striping_factor = 0;
  uint64_t cb_nodes = 0;
  uint64_t cb_buffer_size = 0;
};

// A part of a file that one aggregator writes: what lies in `stripes` of `bounds`.
struct Domain {
  Extent bounds;
  Pattern stripes{0, kEndOfLog};
};

// Splits a file into stripe-aligned domains, and gives each to the node that can fetch its bytes most cheaply. Each
// node bids for every domain, from its own segments' summaries and its own links, and the greatest bid wins, so no node
// learns another's extents. Where clients lock by target there are no bids, and each target goes to one node instead.
// It does not communicate itself.
class DrainPlan {
 public:
  // An aggregator's place among all of them. An agent counts as the only rank of its node.
  struct Place {
    uint32_t node;
    uint32_t node_count;
    uint32_t rank_on_node;
    uint32_t ranks_on_node;
  };

  // Another holder, to which this node has a slow link.
  struct SlowHolder {
    Extent bounds;
    uint64_t bytes;
    double slowness;  // How many times longer its bytes take than others'.
  };

  DrainPlan(const Extent& span, const Striping& striping, const DrainHints& hints, const Place& place);

  // The size of the writes.
  uint64_t block_size() const { return block_size_; }
  size_t bid_count() const { return bid_count_; }

  // This node's bids, given the table entries of its sealed segments.
  std::vector<uint64_t> bids(std::span<const SegmentEntry> segments, std::span<const SlowHolder> slow = {}) const;
  // Given the greatest bid for each domain, takes domains from nodes that have won too many. Every node gets the same.
  void even_out(std::span<uint64_t> best_bids) const;
  // This rank's domains, in rising order, given what that has left.
  std::vector<Domain> domains_won(std::span<const uint64_t> best_bids) const;
  // For a drain that has stopped early, with each node's domains written below its offset in `done`: the offset below
  // which all of `bounds` is written.
  FileOffset written_below(std::span<const uint64_t> best_bids, std::span<const FileOffset> done,
                           const Extent& bounds) const;

 private:
  Extent bid_for(size_t index) const;
  // Calls `visit` with each of all nodes' domains, and its node.
  template <typename Visit>
  void for_each_domain(std::span<const uint64_t> best_bids, Visit&& visit) const;

  Extent span_;
  Place place_;
  Striping by_target_;  // Without components if nodes bid.
  uint32_t bidding_nodes_;
  uint32_t aggregators_on_node_;
  uint64_t block_size_;
  uint64_t unit_;  // Of the parts into which a node may split a domain.
  uint64_t domain_size_;
  FileOffset origin_;
  size_t bid_count_;
};

// The indexes of the holders, given by their bounds, that may hold bytes of `domains`.
std::vector<size_t> holders_meeting(std::span<const Domain> domains, std::span<const Extent> bounds);

}  // namespace pmembb
