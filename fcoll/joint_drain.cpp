#include "fcoll/joint_drain.hpp"

#include "fcoll/aggregate.hpp"
#include "fcoll/borrowed_log.hpp"
#include "fcoll/mending.hpp"

namespace pmembb {
namespace {

// Every rank goes through the same stages, and the root takes most of them for all.
class GroupDrain {
 public:
  GroupDrain(Job& job, const Group& group, BufferedFile& file, const JointDrain& order)
      : job_(job), group_(group), file_(file), order_(order), root_(job.holders(), group, file, order) {}

  StageOutcome run(DrainStage stage) {
    if (stage == DrainStage::kWriting) return write();
    StageOutcome outcome{};
    auto failure = failure_of([&] {
      if (!group_.is_root()) return;
      if (stage == DrainStage::kFreezing) join_the_holders();
      outcome = root_.lead(stage);
    });
    if (failure) failure = file_.explained(*failure);
    return static_cast<StageOutcome>(group_.meet({.sum = static_cast<uint64_t>(outcome)}, failure).sum);
  }

 private:
  // If an agent that holds a log for this drain dies, the next drain must wait for this one's aggregators. It does so
  // by waiting for the log of their root.
  void join_the_holders() {
    if (borrowed_ || group_.node_count() == job_.cluster().directory().size()) return;
    if (const auto own = file_.log(); own && own->enrolled()) return;
    const auto has_no_member = [&](const HolderId& holder) { return !group_.has_member_on(holder.node); };
    if (std::ranges::any_of(job_.holders().of(group_, file_), has_no_member)) borrowed_.emplace(job_.holders(), file_);
  }

  StageOutcome write() {
    Aggregation aggregation = root_.aggregation();
    // Standard hints may differ between ranks, and so may what their clients say of the file system.
    group_.comm().broadcast(aggregation.terms);
    group_.comm().broadcast(aggregation.holdings);
    group_.together([&] {
      for (FileLog& log : job_.holders().local_logs(aggregation.holder_ids()))
        log.verify(UINT64_MAX, {0, order_.end}, true);
    });
    group_.at_root([&] { root_.verify(); });
    const auto secure = [&](bool out_of_reach) {
      file_.secure_drained(order_.synced || aggregation.terms.has_members != 0 ||
                           (out_of_reach && order_.free_below != 0 && !job_.is_ending()));
    };
    const auto failure = aggregate(job_, group_, file_, aggregation, secure, order_.progress);
    group_.meet({}, failure ? std::optional(file_.drain_error(*failure)) : std::nullopt);
    return StageOutcome::kGoOn;
  }

  Job& job_;
  const Group& group_;
  BufferedFile& file_;
  const JointDrain& order_;
  DrainRoot root_;
  std::optional<BorrowedLog> borrowed_;
};

}  // namespace

void drain_jointly(Job& job, const Group& group, BufferedFile& file, const JointDrain& order) {
  for (bool repaired = true; repaired;) {
    const auto failure = failure_of([&] {
      GroupDrain drain(job, group, file, order);
      run_stages([&](DrainStage stage) { return drain.run(stage); });
    });
    if (!failure) return;
    repaired = group.meet({.sum = group.is_root() && repair_after(*failure, job.holders(), file)}).sum != 0;
    if (!repaired) throw Error(*failure);
  }
}

}  // namespace pmembb
