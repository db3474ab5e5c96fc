#include "fcoll/aggregator.hpp"

#include "fcoll/drain_root.hpp"

namespace pmembb {
namespace {

std::vector<Extent> bounds_to_write(const Aggregation& aggregation) {
  std::vector<Extent> bounds;
  bounds.reserve(aggregation.holdings.size());
  for (const Holding& holding : aggregation.holdings)
    bounds.push_back(holding.bounds & Extent{0, aggregation.terms.end});
  return bounds;
}

Extent span_of(std::span<const Extent> bounds) {
  Extent span = kNowhere;
  for (const Extent& part : bounds) span |= part;
  return span;
}

}  // namespace

std::vector<HolderId> Aggregation::holder_ids() const {
  std::vector<HolderId> ids(holdings.size());
  std::ranges::transform(holdings, ids.begin(), &Holding::id);
  return ids;
}

Aggregator::Aggregator(Holders& holders, const Route& route, BufferedFile& file, Aggregation aggregation,
                       const DrainPlan::Place& place)
    : holders_(holders),
      route_(route),
      file_(file),
      aggregation_(std::move(aggregation)),
      node_count_(place.node_count),
      bounds_(bounds_to_write(aggregation_)),
      span_(span_of(bounds_)),
      plan_(span_, aggregation_.terms.striping, aggregation_.terms.hints, place) {}

// A link is measured only if it may have to carry much more than the measurement does.
std::vector<DrainPlan::SlowHolder> Aggregator::slow_holders() {
  const uint32_t self = holders_.directory().own_node();
  const std::vector<Holding>& holdings = aggregation_.holdings;
  const auto own = std::ranges::find(holdings, self, [](const Holding& holding) { return holding.id.node; });
  const Extent wanted = own != holdings.end() ? own->bounds & span_ : span_;
  std::vector<uint32_t> nodes;
  std::vector<DrainPlan::SlowHolder> others;
  for (const Holding& other : holdings) {
    if (other.id.node == self || !other.bounds.meets(wanted)) continue;
    const double share = static_cast<double>((other.bounds & wanted).size()) / other.bounds.size() / node_count_;
    if (share * other.bytes < 4 * LinkMeter::kProbeSize) continue;
    nodes.push_back(other.id.node);
    others.push_back({other.bounds, other.bytes, 1});
  }
  // With one link there is nothing to compare. A link that fails now fails the drain when it is needed.
  std::vector<double> slowness;
  if (nodes.size() > 1) failure_of([&] { slowness = holders_.links().slowness(route_, nodes); });
  for (size_t i = 0; i < slowness.size(); ++i) others[i].slowness = slowness[i];
  std::erase_if(others, [](const DrainPlan::SlowHolder& other) { return other.slowness <= 1; });
  return others;
}

std::vector<uint64_t> Aggregator::bids() {
  if (plan_.bid_count() == 0) return {};
  std::vector<SegmentEntry> segments;
  for (const Holding& holding : aggregation_.holdings) {
    for (const FileLog& log : holders_.local_logs({&holding.id, 1})) {
      for (const Segment& segment : log.segments()) {
        if (segment.entry().generation <= holding.cut) segments.push_back(segment.entry());
      }
    }
  }
  return plan_.bids(segments, slow_holders());
}

FileOffset Aggregator::write(std::span<const uint64_t> best_bids, const RangeWriter::Gate& proceed,
                             const Secure& secure) {
  const std::vector<Domain> domains = plan_.domains_won(best_bids);
  if (domains.empty()) return kEndOfLog;
  return file_.writing_back_on_failure([&] { return write_domains(domains, proceed, secure); });
}

FileOffset Aggregator::write_domains(std::span<const Domain> domains, const RangeWriter::Gate& proceed,
                                     const Secure& secure) {
  // An aggregator looks only at the nodes that meet its domains.
  std::vector<HolderId> ids;
  std::vector<Holder> needed;
  for (const size_t place : holders_meeting(domains, bounds_)) {
    const Holding& holding = aggregation_.holdings[place];
    ids.push_back(holding.id);
    needed.push_back({route_.pool_of(holding.id.node), holding.id.slot, holding.id.token, holding.cut});
  }
  // The logs are held by this drain, so only a change that a process has died in can be in the way.
  const auto persistently = [&](auto&& look) {
    return despite_interruptions(holders_, route_, file_, ids, look, false);
  };
  const auto index = persistently([&] { return holders_.index(needed, domains.front().bounds, kNowhere); });
  index->limit_to_file_size(aggregation_.terms.size);
  BufferedFile::OwnChange own_change(file_);
  RangeWriter writer(file_, *index, plan_.block_size());
  const auto gate = [&](const Extent& next) {
    route_.serve_others();
    if (!proceed(next)) return false;
    own_change.renew();
    return true;
  };
  const auto refresh = [&] { persistently([&] { return index->refresh(FileIndex::Poll::kOutdated); }); };
  FileOffset done = kEndOfLog;
  for (auto domain = domains.begin(); domain != domains.end() && done == kEndOfLog; ++domain) {
    const FileOffset reached = writer.write_in_steps(domain->bounds, gate, refresh, domain->stripes);
    if (reached < domain->bounds.end) done = reached;
  }
  secure(writer.has_fetched() && std::ranges::any_of(aggregation_.holdings, &Holding::has_partial_writers));
  writer.require_nothing_lost();
  return done;
}

}  // namespace pmembb
