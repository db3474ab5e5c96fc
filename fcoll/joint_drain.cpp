#include "fcoll/joint_drain.hpp"

#include "fcoll/aggregate.hpp"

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
    group_.comm().broadcast(holder_ids_);
    if (!holder_ids_.empty()) {
      group_.comm().broadcast(status_);
      verify();
      write();
    }
    bool complete = true;
    group_.at_root([&] {
      complete = holder_ids_.empty() || std::ranges::includes(holder_ids_, job_.holder_ids(file_));
      if (complete) conclude();
    });
    if (!holder_ids_.empty()) group_.comm().broadcast(complete);
    return complete;
  }

  void thaw() {
    if (group_.is_root() && !holder_ids_.empty()) call(Step::kThaw);
  }

 private:
  void call(Step step, uint64_t argument = 0) { job_.service().call(group_, file_, holder_ids_, step, argument); }

  void freeze() {
    // One at a time and in one order, so that two drains cannot deadlock.
    for (const HolderId& holder_id : job_.holder_ids(file_)) {
      holder_ids_.push_back(holder_id);
      job_.service().call(group_, file_, {&holder_id, 1}, Step::kFreeze);
    }
    if (holder_ids_.empty()) return;
    if (!file_.real().writable()) file_.real().revalidate();  // A stale size would pass for a truncation.
    status_ = file_.real().status();
  }

  void verify() {
    group_.together([&] {
      for (FileLog& log : local_logs(job_, holder_ids_)) log.verify(UINT64_MAX, {0, order_.end}, true);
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
    // The root alone looks at every node, for the bounds.
    std::vector<Extent> bounds;
    group_.at_root([&] {
      for (const Holder& holder : job_.holders(group_, holder_ids_)) {
        bounds.push_back(LogSnapshot::bounds_of(job_.pool(), holder) & Extent{0, order_.end});
      }
    });
    group_.comm().broadcast(bounds);
    Aggregation aggregation{
        holder_ids_, bounds, file_.real().block_size(), order_.hints, status_.size, order_.progress, [&] {
          file_.secure_drained(order_.synced);
        }};
    // Standard hints may differ between ranks, and so may what their clients say of the file system.
    group_.comm().broadcast(aggregation.hints);
    group_.comm().broadcast(aggregation.block_size);
    const auto failure = aggregate(job_, group_, file_, aggregation);
    group_.meet({}, failure ? std::optional(file_.drain_error(*failure)) : std::nullopt);
  }

  void conclude() {
    if (damage_) throw Error(*damage_);
    if (order_.then) order_.then();
    if (holder_ids_.empty() || !order_.free_records) return;
    if (order_.then) file_.secure_drained();
    // Were one node to free its records while another's older ones could still be replayed, a crash would bring those
    // back. So each first records that the drain is complete, and recovery finishes what it finds so recorded.
    if (holder_ids_.size() > 1) call(Step::kPrepare);
    call(Step::kCommit);
    job_.pool().state().local_changes.add(1);
  }

  Job& job_;
  const Group& group_;
  BufferedFile& file_;
  const JointDrain& order_;
  std::vector<HolderId> holder_ids_;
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
