#include "fcoll/aggregate.hpp"

#include "fcoll/joint_drain.hpp"
#include "logstore/drain/range_writer.hpp"

namespace pmembb {

std::vector<FileLog> local_logs(Job& job, std::span<const HolderId> holder_ids) {
  std::vector<FileLog> logs;
  for (const HolderId& holder_id : holder_ids) {
    if (holder_id.node == job.cluster().node()) logs.emplace_back(job.pool(), holder_id.slot, holder_id.token);
  }
  return logs;
}

std::optional<Error> aggregate(Job& job, const Group& group, BufferedFile& file, const Aggregation& order) {
  Extent span = kNowhere;
  for (const Extent& part : order.bounds) span |= part;
  const DrainPlan plan(span, order.block_size, order.hints,
                       {group.node_place(), group.node_count(), group.place_on_node(), group.ranks_on_node()});
  std::vector<SegmentEntry> segments;
  for (const FileLog& log : group.leads_node() ? local_logs(job, order.holder_ids) : std::vector<FileLog>()) {
    for (const Segment& segment : log.segments()) {
      if (segment.state().sealed()) segments.push_back(segment.entry());
    }
  }
  std::vector<uint64_t> bids = plan.bids(segments);
  if (group.node_count() > 1) group.comm().reduce(bids, MPI_MAX);

  const std::vector<Extent> domains = plan.domains_won(bids);
  auto failure = failure_of([&] {
    if (domains.empty()) return;
    // An aggregator looks only at the nodes that meet its domains.
    std::vector<HolderId> needed;
    for (const size_t holder : holders_meeting(domains, order.bounds)) needed.push_back(order.holder_ids[holder]);
    // The logs are held by this drain, so only a change that another job's process has died in can be in the way.
    const auto persistently = [&](auto&& look) { return despite_interruptions(job, file, needed, look, false); };
    const auto index = persistently([&] { return job.index(group, needed, domains.front()); });
    index->limit_to_file_size(order.size);
    BufferedFile::OwnChange own_change(file);
    RangeWriter writer(file, *index, plan.block_size());
    for (const Extent& domain : domains) {
      if (index->set_scope(domain)) persistently([&] { return index->refresh(FileIndex::Poll::kAll); });
      index->load_scope();
      writer.write(domain, [&](const Extent& next) {
        if (order.progress) order.progress(static_cast<double>(next.first - span.first) / span.size());
        own_change.renew();
        job.serve_others();
        return true;
      });
    }
    order.secure();
    writer.require_nothing_lost();
  });
  // What this node's client holds back must not land after whatever is done to the file next.
  if (failure) failure_of([&] { file.write_back(false); });
  return failure;
}

}  // namespace pmembb
