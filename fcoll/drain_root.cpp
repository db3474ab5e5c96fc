#include "fcoll/drain_root.hpp"

#include "base/bytes.hpp"
#include "fcoll/chartering.hpp"

namespace pmembb {

StageOutcome DrainRoot::lead(DrainStage stage) {
  switch (stage) {
    case DrainStage::kFreezing:
      return freeze();
    case DrainStage::kDeciding:
      return decide();
    case DrainStage::kWriting:
      break;
    case DrainStage::kChecking:
      return check();
    case DrainStage::kPreparing:
      call(HolderStep::kPrepare, order_.free_below, order_.only_frees ? "closed" : "");
      break;
    case DrainStage::kCommitting:
      call(HolderStep::kCommit);
      break;
    case DrainStage::kConcluding:
      call(HolderStep::kConclude);
      holders_.pool().state().local_changes.add(1);
      break;
    default:
      thaw();
  }
  return StageOutcome::kGoOn;
}

std::vector<HolderAnswer> DrainRoot::call(HolderStep step, uint64_t argument, const std::string& payload) {
  return held_.call(aggregation_.holder_ids(), step, argument, payload);
}

void DrainRoot::thaw() {
  const uint64_t bits = decided_ && !writing_ ? kNobodyWrites : 0;
  // A charter that cannot go now goes with the next drain.
  failure_of([&] {
    if (bits == 0 || asked_.charters.empty() || !asked_.whole()) return;
    const Disbanding reason = is_abandoned()    ? Disbanding::kFileDeleted
                              : order_.disbands ? Disbanding::kIfEmpty
                                                : Disbanding::kIfEmptyAndClosed;
    for (const Charter& charter : asked_.charters) {
      if (charter.terms.mending == 0 || reason == Disbanding::kFileDeleted) disband(held_, asked_, charter, reason);
    }
  });
  held_.release(held_.ids(), bits);
}

// Members do not leave one by one, so it is for a drain to notice that nobody can ever read their data.
bool DrainRoot::is_abandoned() const {
  return !asked_.charters.empty() && std::ranges::none_of(reports_, &LogReport::file_open) && file_.abandoned();
}

bool DrainRoot::has_current_charters() const {
  const auto version = [](const Charter& charter) { return charter.terms.version; };
  return std::ranges::equal(holders_.census(route_, file_).charters, asked_.charters, {}, version, version);
}

// No log takes a record until all are frozen. So no record after a log's cut is older than one before another's.
StageOutcome DrainRoot::freeze() {
  aggregation_ = {{Striping::of(file_.real()), order_.hints, order_.end}};
  reports_.clear();
  decided_ = false;
  asked_ = holders_.census(route_, file_);
  if (!held_.take(asked_)) return StageOutcome::kGaveWay;
  for (const auto& [head, payload] : held_.call(held_.ids(), HolderStep::kFreeze)) {
    if (head.report.state != LogState::kFrozen && !is_undecided(head.report.state)) continue;
    unpack(payload, aggregation_.holdings.emplace_back());
    reports_.push_back(head.report);
    aggregation_.terms.has_members |= head.report.member ? 1 : 0;
  }
  return reports_.empty() ? check() : StageOutcome::kGoOn;
}

StageOutcome DrainRoot::decide() {
  if (aggregation_.terms.has_members != 0) {
    if (!has_current_charters()) return StageOutcome::kNewLog;
    if (!asked_.whole()) holders_.require_reach(route_, file_);
    if (!asked_.whole() || (asked_.needs_mending() && !order_.mends && !is_abandoned())) {
      throw Error(Cause::kFileInUse, "the logs of {} must be rebuilt after the loss of a node; open the file again",
                  quote(file_.real().path()))
          .worth_telling();
    }
  }
  // The drain that has left a log like this may have begun after this one, and with more logs.
  const auto interrupted = [](const LogReport& log) { return is_undecided(log.state) || log.exposed; };
  if (std::ranges::any_of(reports_, interrupted) && has_new_log()) return StageOutcome::kNewLog;
  std::vector<HolderId> committing;
  std::vector<HolderId> aborting;
  for (size_t i = 0; i < reports_.size(); ++i) {
    if (!is_undecided(reports_[i].state)) continue;
    if (!reports_[i].independent && committing.empty() && aborting.empty()) require_every_log();
    (commits(reports_[i], reports_) ? committing : aborting).push_back(aggregation_.holdings[i].id);
  }
  // An earlier drain's aggregators each hold a drain lock until they have stopped. This one must have got them all.
  if (std::ranges::any_of(reports_, &LogReport::exposed)) holders_.require_reach(route_, file_);
  held_.call(aborting, HolderStep::kAbort);
  held_.call(committing, HolderStep::kCommit);
  held_.call(committing, HolderStep::kConclude);
  decided_ = true;
  if (order_.only_decides || is_abandoned()) return StageOutcome::kNothingToFree;
  if (!file_.real().writable()) file_.real().revalidate();  // A stale size would pass for a truncation.
  aggregation_.terms.size = file_.real().status().size;
  return StageOutcome::kGoOn;
}

// A log that this drain has not frozen may be the evidence that the others need, or may need theirs.
void DrainRoot::require_every_log() {
  const Census census = holders_.require_reach(route_, file_);
  std::vector<HolderId> others;
  std::ranges::set_difference(census.all, asked_.all, std::back_inserter(others));
  for (const HolderAnswer& answer : held_.call(others, HolderStep::kDescribe)) {
    if (!is_undecided(answer.head.report.state)) continue;
    throw Error(Cause::kFileInUse, "another job died while it was draining {}; open the file again",
                quote(file_.real().path()))
        .worth_telling();
  }
}

void DrainRoot::verify() {
  damage_ = failure_of([&] {
    call(HolderStep::kVerify, order_.end);
    if (order_.salvage) call(HolderStep::kCheckTables);
  });
  if (damage_ && !order_.salvage) throw Error(*damage_);
}

StageOutcome DrainRoot::check() {
  // A new log's write-behind may have raced with our writes, so the drain must start again, with that log.
  if (!asked_.all.empty() && has_new_log()) return StageOutcome::kNewLog;
  const bool frees = order_.free_below != 0;
  const auto needs_its_job = [](const LogReport& log) { return log.of_another_job && !log.independent; };
  if (frees && std::ranges::any_of(reports_, needs_its_job)) holders_.require_reach(route_, file_);
  if (damage_) throw Error(*damage_);
  if (order_.then) order_.then();
  if (reports_.empty() || !frees) return StageOutcome::kNothingToFree;
  if (order_.then || order_.only_frees) file_.secure_drained(aggregation_.terms.has_members != 0);
  return StageOutcome::kGoOn;
}

void finish_interrupted_drain(Holders& holders, const Route& route, BufferedFile& file, const JointDrain& order) {
  DrainRoot root(holders, route, file, order);
  const auto failure = failure_of([&] { run_stages([&](DrainStage stage) { return root.lead(stage); }); });
  if (failure) throw file.explained(*failure);
}

}  // namespace pmembb
