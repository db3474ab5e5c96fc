#include "fcoll/aggregate.hpp"

namespace pmembb {

std::optional<Error> aggregate(Job& job, const Group& group, BufferedFile& file, const Aggregation& aggregation,
                               const Aggregator::Secure& secure, const std::function<void(double)>& progress) {
  Aggregator aggregator(job.holders(), group, file, aggregation,
                        {group.node_place(), group.node_count(), group.place_on_node(), group.ranks_on_node()});
  std::vector<uint64_t> bids(aggregator.plan().bid_count());
  if (group.node_count() > 1 && !bids.empty()) {
    if (group.leads_node()) bids = aggregator.bids();
    group.comm().reduce(bids, MPI_MAX);
    aggregator.plan().even_out(bids);
  }
  // It may call MPI, which may give the core away, so it must not follow each small piece.
  uint64_t due = 0;
  const auto proceed = [&](const Extent& next) {
    if (!progress || nanoseconds() < due) return true;
    progress(aggregator.fraction_at(next.first));
    due = nanoseconds() + kSecond / 1000;
    return true;
  };
  return failure_of([&] { aggregator.write(bids, proceed, secure); });
}

}  // namespace pmembb
