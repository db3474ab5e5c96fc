#include "fcoll/drain_plan.hpp"

#include <queue>

#include "logstore/drain/range_writer.hpp"
#include "logstore/index/cover.hpp"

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
uint64_t worth(uint64_t bid) { return std::max(bid >> kNodeBits, kNeutralBid) - kNeutralBid; }

uint64_t widest_stripe(const Striping& striping, const Extent& span) {
  uint64_t unit = 0;
  for (FileOffset first = 0; const Striping::Component& component : striping.components) {
    if (span.meets({std::exchange(first, component.end), component.end})) unit = std::max(unit, component.unit);
  }
  return unit;
}

uint64_t lot(size_t domain, uint32_t node) { return crc32c(&domain, sizeof domain, node) * 0x9e3779b97f4a7c15 >> 8; }

}  // namespace

DrainPlan::DrainPlan(const Extent& span, const Striping& striping, const DrainHints& hints, const Place& place)
    : span_(span), place_(place) {
  const uint64_t asked = hints.cb_nodes != 0 ? hints.cb_nodes : kAggregatorsPerNode * place.node_count;
  // More writers than servers only contend, but every node should still write what it holds.
  const uint64_t aggregators = hints.cb_nodes == 0 && hints.striping_factor != 0
                                   ? std::min(asked, std::max<uint64_t>(hints.striping_factor, place.node_count))
                                   : asked;
  bidding_nodes_ = std::min<uint64_t>(aggregators, place.node_count);
  aggregators_on_node_ = std::min<uint64_t>(
      place.ranks_on_node, aggregators / bidding_nodes_ + (place.node < aggregators % bidding_nodes_ ? 1 : 0));

  // A file's real layout counts for more than hints, which cannot change that of a file that exists.
  const uint64_t real_stripe = widest_stripe(striping, span);
  const uint64_t hinted_stripe = hints.striping_unit != 0 ? hints.striping_unit : striping.block_size;
  const uint64_t stripe = std::clamp(real_stripe != 0 ? real_stripe : hinted_stripe, uint64_t{1}, kEndOfLog);
  const uint64_t targets = std::ranges::max(striping.components, {}, &Striping::Component::targets).targets;
  const bool wants_more_writers = hints.cb_nodes != 0 && bidding_nodes_ > targets;
  const bool by_target = real_stripe != 0 && place.node_count > 1 && !wants_more_writers;
  if (by_target) by_target_ = striping;

  const uint64_t buffer = hints.cb_buffer_size != 0
                              ? std::clamp(hints.cb_buffer_size, kPage, kGiB)
                              : std::min(round_up(kDefaultBlockSize, stripe), kLargestDefaultBlock);
  block_size_ = buffer >= stripe ? round_down(buffer, stripe) : buffer;
  unit_ = std::max(stripe, block_size_);
  // A small file is still shared out, in whole stripes.
  const uint64_t share = std::max(divide_up(span.size(), kDomainsPerNode * bidding_nodes_), 256 * kKiB);
  domain_size_ = round_up(share, span.size() >= 2 * unit_ * bidding_nodes_ ? unit_ : stripe);
  origin_ = round_down(span.first, domain_size_);
  bid_count_ = span.empty() || by_target ? 0 : divide_up(span.end - origin_, domain_size_);
}

Extent DrainPlan::bid_for(size_t index) const {
  return Extent{origin_ + index * domain_size_, origin_ + (index + 1) * domain_size_} & span_;
}

std::vector<uint64_t> DrainPlan::bids(std::span<const SegmentEntry> segments, std::span<const SlowHolder> slow) const {
  std::vector<uint64_t> bids(bid_count_);
  if (place_.node >= bidding_nodes_ || bids.empty()) return bids;
  for (const SegmentEntry& entry : segments) {
    const Extent whole{entry.first, entry.end};
    const Extent live = whole & span_ & Extent{entry.freed_below};
    if (live.empty()) continue;
    const Pattern run = Cover::pattern_of(entry);
    for (Extent rest = live, next; !(next = run.part_of(rest)).empty();) {
      const size_t index = (next.first - origin_) / domain_size_;
      const Extent part = bid_for(index) & live;
      // Irregular records are taken to be spread evenly.
      bids[index] += entry.shape != 0
                         ? run.bytes_within(part)
                         : static_cast<uint64_t>(static_cast<double>(entry.bytes) * part.size() / whole.size());
      rest.first = part.end;
    }
  }
  for (size_t index = 0; index < bid_count_; ++index) {
    // Nodes take turns at a small advantage, which spreads evenly interleaved data over all of them. Where the node
    // whose turn it is holds nothing, as in another slab of an array, a smaller one by lot does the same.
    const uint64_t advantage =
        index % bidding_nodes_ == place_.node ? bids[index] / 4 + 1 : lot(index, place_.node) % (bids[index] / 8 + 1);
    double penalty = 0;
    for (const auto& [bounds, bytes, slowness] : slow) {
      penalty += (slowness - 1) * static_cast<double>(bytes) * (bid_for(index) & bounds).size() / bounds.size();
    }
    const uint64_t bid = kNeutralBid + std::min(bids[index] + advantage, kNeutralBid - 1) -
                         static_cast<uint64_t>(std::min<double>(penalty, kNeutralBid - 1));
    bids[index] = bid << kNodeBits | place_.node;
  }
  return bids;
}

// A domain that has to be fetched for the most part, wherever it goes, can as well go elsewhere. A node that has won
// none may be behind slow links, and gets none.
void DrainPlan::even_out(std::span<uint64_t> best_bids) const {
  std::vector<uint64_t> loads(bidding_nodes_);
  const auto has_bytes = [&](uint64_t bid) { return worth(bid) > 1 && winner(bid) < loads.size(); };
  uint64_t total = 0;
  for (const uint64_t bid : best_bids) {
    if (has_bytes(bid)) ++loads[winner(bid)], ++total;
  }
  using Taker = std::pair<uint64_t, uint32_t>;  // Its load first.
  std::priority_queue<Taker, std::vector<Taker>, std::greater<>> takers;
  for (uint32_t node = 0; node < loads.size(); ++node) {
    if (loads[node] != 0) takers.emplace(loads[node], node);
  }
  const uint64_t most = takers.empty() ? 0 : divide_up(total + total / 10, takers.size());
  for (uint64_t& bid : best_bids) {
    if (!has_bytes(bid) || loads[winner(bid)] <= most || worth(bid) >= domain_size_ / 2) continue;
    const uint32_t taker = takers.top().second;
    takers.pop();
    takers.emplace(++loads[taker], taker);
    --loads[winner(bid)];
    bid += uint64_t{taker} - winner(bid);
  }
}

template <typename Visit>
void DrainPlan::for_each_domain(std::span<const uint64_t> best_bids, Visit&& visit) const {
  for (size_t index = 0; index < bid_count_; ++index) visit(Domain{bid_for(index)}, winner(best_bids[index]));
  FileOffset first = 0;
  uint64_t next_node = 0;
  for (const auto& [end, unit, stated_targets] : by_target_.components) {
    const Extent bounds = span_ & Extent{std::exchange(first, end), end};
    const uint64_t targets = stated_targets == Striping::kAllTargets ? bidding_nodes_ : stated_targets;
    const uint64_t writers = bounds.empty() ? 0 : std::min<uint64_t>(targets, bidding_nodes_);
    for (uint64_t writer = 0; writer < writers; ++writer) {
      const uint64_t target = writer * targets / writers;
      const uint64_t length = ((writer + 1) * targets / writers - target) * unit;
      const Pattern stripes{target * unit, length, targets * unit, divide_up(bounds.end, targets * unit)};
      visit(writers == 1 ? Domain{bounds} : Domain{bounds, stripes}, next_node++ % bidding_nodes_);
    }
  }
}

// The node's aggregators take turns. Those domains that do not go round are split, if that leaves large parts.
std::vector<Domain> DrainPlan::domains_won(std::span<const uint64_t> best_bids) const {
  if (place_.rank_on_node >= aggregators_on_node_) return {};
  std::vector<Domain> of_node;
  for_each_domain(best_bids, [&](const Domain& domain, uint32_t node) {
    if (node == place_.node) of_node.push_back(domain);
  });
  std::vector<Domain> domains;
  const size_t whole = round_down(of_node.size(), aggregators_on_node_);
  for (size_t index = 0; index < of_node.size(); ++index) {
    Domain domain = of_node[index];
    const FileOffset origin = round_down(domain.bounds.first, unit_);
    const uint64_t units = divide_up(domain.bounds.end - origin, unit_);
    if (index >= whole && units >= aggregators_on_node_) {
      const auto start_of = [&](uint64_t rank) { return origin + rank * units / aggregators_on_node_ * unit_; };
      domain.bounds = domain.bounds & Extent{start_of(place_.rank_on_node), start_of(place_.rank_on_node + 1)};
    } else if (index % aggregators_on_node_ != place_.rank_on_node) {
      continue;
    }
    domains.push_back(domain);
  }
  return domains;
}

FileOffset DrainPlan::written_below(std::span<const uint64_t> best_bids, std::span<const FileOffset> done,
                                    const Extent& bounds) const {
  FileOffset below = kEndOfLog;
  for_each_domain(best_bids, [&](const Domain& domain, uint32_t node) {
    const Extent unwritten =
        domain.stripes.part_of(domain.bounds & Extent{node < done.size() ? done[node] : 0} & bounds);
    if (!unwritten.empty()) below = std::min(below, unwritten.first);
  });
  return below;
}

std::vector<size_t> holders_meeting(std::span<const Domain> domains, std::span<const Extent> bounds) {
  std::vector<size_t> holders;
  for (size_t holder = 0; holder < bounds.size(); ++holder) {
    const auto meets = [&](const Domain& domain) {
      return !domain.stripes.part_of(domain.bounds & bounds[holder]).empty();
    };
    if (std::ranges::any_of(domains, meets)) holders.push_back(holder);
  }
  return holders;
}

}  // namespace pmembb
