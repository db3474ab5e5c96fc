#include "fcoll/joint_drain.hpp"

#include "logstore/drain/range_writer.hpp"

namespace pmembb {
namespace {

using Step = HolderService::Step;

class Drain {
 public:
  Drain(Job& job, const Group& group, BufferedFile& file, const JointDrain& order)
      : job_(job), group_(group), file_(file), order_(order) {}

  // False if another node has begun a log meanwhile. Its write-behind may have raced with our writes, so the drain must
  // start again, with that log.
  bool attempt() {
    group_.at_root([&] { freeze(); });
    group_.comm().broadcast(sites_);
    if (!sites_.empty()) {
      group_.comm().broadcast(status_);
      verify();
      write();
    }
    bool complete = true;
    group_.at_root([&] {
      complete = sites_.empty() || std::ranges::includes(sites_, job_.sites(file_));
      if (complete) conclude();
    });
    if (!sites_.empty()) group_.comm().broadcast(complete);
    return complete;
  }

  void thaw() {
    if (group_.is_root() && !sites_.empty()) call(Step::kThaw);
  }

 private:
  void call(Step step, uint64_t argument = 0) { job_.service().call(group_, file_, sites_, step, argument); }

  void freeze() {
    // One at a time and in one order, so that two drains cannot deadlock.
    for (const Site& site : job_.sites(file_)) {
      sites_.push_back(site);
      job_.service().call(group_, file_, {&site, 1}, Step::kFreeze);
    }
    if (sites_.empty()) return;
    if (!file_.real().writable()) file_.real().revalidate();  // A stale size would pass for a truncation.
    status_ = file_.real().status();
  }

  std::vector<FileLog> local_logs() const {
    std::vector<FileLog> logs;
    for (const Site& site : sites_) {
      if (site.node == job_.cluster().node()) logs.emplace_back(job_.pool(), site.slot, site.token);
    }
    return logs;
  }

  void verify() {
    group_.together([&] {
      for (FileLog& log : local_logs()) log.verify(UINT64_MAX, {0, order_.end}, true);
    });
    group_.at_root([&] {
      damage_ = failure_of([&] {
        call(Step::kVerify, order_.end);
        if (order_.salvage) call(Step::kCheckTables);
      });
      if (damage_ && !order_.salvage) throw Error(*damage_);
    });
  }

  void write() {
    // The root alone looks at every node, for the bounds. An aggregator looks at those that meet its domains.
    std::vector<Extent> bounds;
    group_.at_root([&] {
      for (const Holder& holder : job_.holders(group_, sites_)) {
        bounds.push_back(LogSnapshot::bounds_of(job_.pool(), holder) & Extent{0, order_.end});
      }
    });
    group_.comm().broadcast(bounds);
    Extent span = kNowhere;
    for (const Extent& part : bounds) span |= part;
    DrainHints hints = order_.hints;
    group_.comm().broadcast(hints);  // Standard hints may differ between ranks.
    const DrainPlan plan(span, status_.block_size, hints,
                         {group_.node_place(), group_.node_count(), group_.place_on_node(), group_.ranks_on_node()});
    std::vector<SegmentEntry> segments;
    for (const FileLog& log : group_.leads_node() ? local_logs() : std::vector<FileLog>()) {
      for (const Segment& segment : log.segments()) segments.push_back(segment.entry());
    }
    std::vector<uint64_t> bids = plan.bids(segments);
    if (group_.node_count() > 1) group_.comm().reduce(bids, MPI_MAX);

    const std::vector<Extent> domains = plan.domains_won(bids);
    const auto failure = failure_of([&] {
      if (domains.empty()) return;
      std::vector<Site> needed;
      for (const size_t holder : holders_meeting(domains, bounds)) needed.push_back(sites_[holder]);
      const auto index = job_.index(group_, needed, domains.front());
      index->clip_settled(status_.size);
      BufferedFile::Touch touch(file_);
      RangeWriter writer(file_, *index, plan.block_size());
      for (const Extent& domain : domains) {
        if (index->set_scope(domain)) index->refresh(FileIndex::Poll::kAll);
        index->load_scope();
        writer.write(domain, [&](const Extent& next) {
          if (order_.progress) order_.progress(static_cast<double>(next.first - span.first) / span.size());
          touch.renew();
          job_.serve_others();
          return true;
        });
      }
      file_.secure_drained(order_.synced);
    });
    group_.meet({}, failure ? std::optional(file_.drain_error(*failure)) : std::nullopt);
  }

  void conclude() {
    if (damage_) throw Error(*damage_);
    if (order_.then) order_.then();
    if (sites_.empty() || !order_.retire) return;
    if (order_.then) file_.secure_drained();
    // Were one node to free its records while another's older ones could still be replayed, a crash would bring those
    // back. So each first records that the drain is complete, and recovery finishes what it finds so recorded.
    if (sites_.size() > 1) call(Step::kPrepare);
    call(Step::kCommit);
    job_.pool().state().news_told.add(1);
  }

  Job& job_;
  const Group& group_;
  BufferedFile& file_;
  const JointDrain& order_;
  std::vector<Site> sites_;
  RealFile::Status status_{};
  std::optional<Error> damage_;
};

}  // namespace

void drain_jointly(Job& job, const Group& group, BufferedFile& file, const JointDrain& order) {
  for (bool complete = false; !complete;) {
    Drain drain(job, group, file, order);
    const auto failure = failure_of([&] { complete = drain.attempt(); });
    group.together([&] { drain.thaw(); });
    if (failure) throw Error(*failure);
  }
}

}  // namespace pmembb
