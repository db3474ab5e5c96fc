#include "fcoll/drain_plan.hpp"

#include "logstore/drain/range_writer.hpp"

namespace pmembb {
namespace {

// More writers than this gain a node nothing.
constexpr uint64_t kAggregatorsPerNode = 8;
// Enough for domains to follow where the bytes are, and to keep a node's aggregators equally busy.
constexpr uint64_t kDomainsPerNode = 32;
// A drain holds three blocks, which keeps it under 64 MiB unless the program asks for more.
constexpr uint64_t kLargestDefaultBlock = 16 * kMiB;
constexpr int kNodeBits = 20;
// A bid is this, plus the bytes that the node need not fetch, less what its slow links cost beyond quick ones.
constexpr uint64_t kNeutralBid = uint64_t{1} << (63 - kNodeBits);

uint32_t winner(uint64_t best_bid) { return best_bid % (1 << kNodeBits); }

uint64_t lot(size_t domain, uint32_t node) { return crc32c(&domain, sizeof domain, node) * 0x9e3779b97f4a7c15 >> 8; }

}  // namespace

DrainPlan::DrainPlan(const Extent& span, uint64_t block_size, const DrainHints& hints, const Place& place)
    : span_(span), place_(place) {
  const uint64_t asked = hints.cb_nodes != 0 ? hints.cb_nodes : kAggregatorsPerNode * place.node_count;
  // More writers than servers only contend, but every node should still write what it holds.
  const uint64_t aggregators = hints.cb_nodes == 0 && hints.striping_factor != 0
                                   ? std::min(asked, std::max<uint64_t>(hints.striping_factor, place.node_count))
                                   : asked;
  bidding_nodes_ = std::min<uint64_t>(aggregators, place.node_count);
  aggregators_on_node_ = std::min<uint64_t>(
      place.ranks_on_node, aggregators / bidding_nodes_ + (place.node < aggregators % bidding_nodes_ ? 1 : 0));

  const uint64_t stripe =
      std::clamp(hints.striping_unit != 0 ? hints.striping_unit : block_size, uint64_t{1}, kEndOfLog);
  const uint64_t buffer = hints.cb_buffer_size != 0
                              ? std::clamp(hints.cb_buffer_size, kPage, kGiB)
                              : std::min(round_up(kDefaultBlockSize, stripe), kLargestDefaultBlock);
  block_size_ = buffer >= stripe ? round_down(buffer, stripe) : buffer;
  const uint64_t unit = std::max(stripe, block_size_);
  // A small file is still shared out, in whole stripes.
  const uint64_t share = std::max(divide_up(span.size(), kDomainsPerNode * bidding_nodes_), 256 * kKiB);
  domain_size_ = round_up(share, span.size() >= 2 * unit * bidding_nodes_ ? unit : stripe);
  origin_ = round_down(span.first, domain_size_);
  domain_count_ = span.empty() ? 0 : divide_up(span.end - origin_, domain_size_);
}

Extent DrainPlan::domain(size_t index) const {
  return Extent{origin_ + index * domain_size_, origin_ + (index + 1) * domain_size_} & span_;
}

std::vector<uint64_t> DrainPlan::bids(std::span<const SegmentEntry> segments, std::span<const SlowHolder> slow) const {
  std::vector<uint64_t> bids(domain_count_);
  if (place_.node >= bidding_nodes_) return bids;
  for (const SegmentEntry& entry : segments) {
    const Extent whole{entry.first, entry.end};
    const Extent live = whole & span_ & Extent{entry.freed_below};
    if (live.empty()) continue;
    const uint64_t length = static_cast<uint32_t>(entry.shape);
    const Pattern run{whole.first, length, entry.stride, length == 0 ? 0 : entry.bytes / length};
    for (size_t index = (live.first - origin_) / domain_size_; index <= (live.end - 1 - origin_) / domain_size_;
         ++index) {
      const Extent part = domain(index) & live;
      // Irregular records are taken to be spread evenly.
      bids[index] += length != 0 ? run.bytes_within(part)
                                 : static_cast<uint64_t>(static_cast<double>(entry.bytes) * part.size() / whole.size());
    }
  }
  for (size_t index = 0; index < domain_count_; ++index) {
    // Nodes take turns at a small advantage, which spreads evenly interleaved data over all of them. Where the node
    // whose turn it is holds nothing, as in another slab of an array, a smaller one by lot does the same.
    const uint64_t advantage =
        index % bidding_nodes_ == place_.node ? bids[index] / 4 + 1 : lot(index, place_.node) % (bids[index] / 8 + 1);
    double penalty = 0;
    for (const auto& [bounds, bytes, slowness] : slow) {
      penalty += (slowness - 1) * static_cast<double>(bytes) * (domain(index) & bounds).size() / bounds.size();
    }
    const uint64_t bid = kNeutralBid + std::min(bids[index] + advantage, kNeutralBid - 1) -
                         static_cast<uint64_t>(std::min<double>(penalty, kNeutralBid - 1));
    bids[index] = bid << kNodeBits | place_.node;
  }
  return bids;
}

std::vector<Extent> DrainPlan::domains_won(std::span<const uint64_t> best_bids) const {
  std::vector<Extent> domains;
  uint64_t won_by_node = 0;
  for (size_t index = 0; index < domain_count_; ++index) {
    if (winner(best_bids[index]) != place_.node) continue;
    if (won_by_node++ % aggregators_on_node_ == place_.rank_on_node) domains.push_back(domain(index));
  }
  return domains;
}

FileOffset DrainPlan::written_below(std::span<const uint64_t> best_bids, std::span<const FileOffset> done,
                                    const Extent& bounds) const {
  for (size_t index = 0; index < domain_count_; ++index) {
    const uint32_t node = winner(best_bids[index]);
    const Extent unwritten = domain(index) & Extent{node < done.size() ? done[node] : 0} & bounds;
    if (!unwritten.empty()) return unwritten.first;
  }
  return kEndOfLog;
}

std::vector<size_t> holders_meeting(std::span<const Extent> domains, std::span<const Extent> bounds) {
  std::vector<size_t> holders;
  for (size_t holder = 0; holder < bounds.size(); ++holder) {
    if (std::ranges::any_of(domains, [&](const Extent& domain) { return domain.meets(bounds[holder]); })) {
      holders.push_back(holder);
    }
  }
  return holders;
}

}  // namespace pmembb
