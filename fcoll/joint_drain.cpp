#include "fcoll/joint_drain.hpp"

#include "base/host.hpp"
#include "fcoll/aggregate.hpp"

namespace pmembb {
namespace {

using Step = HolderService::Step;

// One attempt, from freezing the logs to thawing them. Every rank goes through the same stages.
class Drain {
 public:
  Drain(Job& job, const Group& group, BufferedFile& file, const JointDrain& order)
      : job_(job), group_(group), file_(file), order_(order) {}

  StageOutcome run(DrainStage stage) {
    if (stage == DrainStage::kWriting) return write();
    StageOutcome outcome{};
    auto failure = failure_of([&] {
      if (group_.is_root()) outcome = lead(stage);
    });
    if (failure) failure = file_.explained(*failure);
    return static_cast<StageOutcome>(group_.meet({.sum = static_cast<uint64_t>(outcome)}, failure).sum);
  }

 private:
  // The stages that the root takes for all.
  StageOutcome lead(DrainStage stage) {
    switch (stage) {
      case DrainStage::kFreezing:
        return freeze();
      case DrainStage::kDeciding:
        return decide();
      case DrainStage::kChecking:
        return check();
      case DrainStage::kPreparing:
        call(Step::kPrepare, holder_ids_);
        break;
      case DrainStage::kCommitting:
        call(Step::kCommit, holder_ids_);
        break;
      case DrainStage::kConcluding:
        call(Step::kConclude, holder_ids_);
        job_.pool().state().local_changes.add(1);
        break;
      default:
        call(Step::kThaw, asked_);
    }
    return StageOutcome::kGoOn;
  }

  std::vector<LogReport> call(Step step, std::span<const HolderId> holders, uint64_t argument = 0) {
    return job_.service().call(group_, file_, holders, step, step == Step::kVerify ? argument : id_);
  }

  StageOutcome freeze() {
    id_ = random_word() % (CheckedWord::kLargest >> kPhaseBits) + 1;
    asked_.clear();
    holder_ids_.clear();
    reports_.clear();
    // One at a time and in one order, so that two drains cannot deadlock.
    for (const HolderId& holder : job_.holder_ids(file_)) {
      asked_.push_back(holder);
      const LogReport report = call(Step::kFreeze, {&holder, 1}).front();
      if (report.state != LogState::kFrozen && !is_undecided(report.state)) continue;
      holder_ids_.push_back(holder);
      reports_.push_back(report);
    }
    return holder_ids_.empty() ? check() : StageOutcome::kGoOn;
  }

  StageOutcome decide() {
    std::vector<HolderId> committing;
    std::vector<HolderId> aborting;
    for (size_t i = 0; i < reports_.size(); ++i) {
      if (!is_undecided(reports_[i].state)) continue;
      if (!reports_[i].independent && committing.empty() && aborting.empty()) require_every_log();
      (commits(reports_[i], reports_) ? committing : aborting).push_back(holder_ids_[i]);
    }
    call(Step::kAbort, aborting);
    call(Step::kCommit, committing);
    call(Step::kConclude, committing);
    if (order_.only_decides) return StageOutcome::kNothingToFree;
    if (!file_.real().writable()) file_.real().revalidate();  // A stale size would pass for a truncation.
    status_ = file_.real().status();
    return StageOutcome::kGoOn;
  }

  // A log that this drain has not frozen may be the evidence that the others need, or may need theirs.
  void require_every_log() {
    job_.require_reach(file_);
    for (const Marks marks(file_.real()); const Mark& mark : marks.holders()) {
      const std::array holder{HolderId{job_.cluster().node_with(mark.pool).value_or(0), mark.slot, mark.token}};
      if (std::ranges::binary_search(asked_, holder[0]) || !is_undecided(call(Step::kDescribe, holder)[0].state))
        continue;
      throw Error(Cause::kFileInUse, "another job died while it was draining {}; open the file again",
                  quote(file_.real().path()))
          .worth_telling();
    }
  }

  void verify() {
    group_.together([&] {
      for (FileLog& log : local_logs(job_, holder_ids_)) log.verify(UINT64_MAX, {0, order_.end}, true);
    });
    group_.at_root([&] {
      damage_ = failure_of([&] {
        call(Step::kVerify, holder_ids_, order_.end);
        if (order_.salvage) call(Step::kCheckTables, holder_ids_);
      });
      if (damage_ && !order_.salvage) throw Error(*damage_);
    });
  }

  StageOutcome write() {
    group_.comm().broadcast(holder_ids_);
    group_.comm().broadcast(status_);
    verify();
    // The root alone looks at every node, for the bounds.
    std::vector<Extent> bounds;
    group_.at_root([&] {
      for (const Holder& holder : job_.holders(group_, holder_ids_)) {
        bounds.push_back(LogSnapshot::bounds_of(job_.pool(), holder) & Extent{0, order_.end});
      }
    });
    group_.comm().broadcast(bounds);
    const auto secure = [&] { file_.secure_drained(order_.synced); };
    Aggregation aggregation{holder_ids_,     bounds, file_.real().block_size(), order_.hints, status_.size,
                            order_.progress, secure};
    // Standard hints may differ between ranks, and so may what their clients say of the file system.
    group_.comm().broadcast(aggregation.hints);
    group_.comm().broadcast(aggregation.block_size);
    const auto failure = aggregate(job_, group_, file_, aggregation);
    group_.meet({}, failure ? std::optional(file_.drain_error(*failure)) : std::nullopt);
    return StageOutcome::kGoOn;
  }

  StageOutcome check() {
    // A new log's write-behind may have raced with our writes, so the drain must start again, with that log.
    if (!asked_.empty() && !std::ranges::includes(asked_, job_.holder_ids(file_))) return StageOutcome::kNewLog;
    const auto needs_its_job = [](const LogReport& log) { return log.of_another_job && !log.independent; };
    if (order_.free_records && std::ranges::any_of(reports_, needs_its_job)) job_.require_reach(file_);
    if (damage_) throw Error(*damage_);
    if (order_.then) order_.then();
    if (holder_ids_.empty() || !order_.free_records) return StageOutcome::kNothingToFree;
    if (order_.then) file_.secure_drained();
    return StageOutcome::kGoOn;
  }

  Job& job_;
  const Group& group_;
  BufferedFile& file_;
  const JointDrain& order_;
  std::vector<HolderId> holder_ids_;  // Those that are frozen.
  RealFile::Status status_{};

  // Only the root has the rest.
  uint64_t id_ = 0;
  std::vector<HolderId> asked_;
  std::vector<LogReport> reports_;  // For `holder_ids_`.
  std::optional<Error> damage_;
};

}  // namespace

void drain_jointly(Job& job, const Group& group, BufferedFile& file, const JointDrain& order) {
  Drain drain(job, group, file, order);
  std::optional<Error> first_failure;
  for (DrainStage stage = DrainStage::kFreezing; stage != DrainStage::kDone;) {
    StageOutcome outcome = StageOutcome::kFailed;
    const auto failure = failure_of([&] { outcome = drain.run(stage); });
    if (!first_failure) first_failure = failure;
    stage = next_stage(stage, outcome);
  }
  if (first_failure) throw Error(*first_failure);
}

void finish_interrupted_drain(Job& job, BufferedFile& file) {
  drain_jointly(job, job.self(), file, {.only_decides = true});
}

}  // namespace pmembb
