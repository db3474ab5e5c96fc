#include "fcoll/drain_root.hpp"

#include "base/bytes.hpp"
#include "base/host.hpp"

namespace pmembb {

StageOutcome DrainRoot::lead(DrainStage stage) {
  switch (stage) {
    case DrainStage::kFreezing:
      return freeze();
    case DrainStage::kDeciding:
      return decide();
    case DrainStage::kChecking:
      return check();
    case DrainStage::kPreparing:
      call(HolderStep::kPrepare, order_.free_below);
      break;
    case DrainStage::kCommitting:
      call(HolderStep::kCommit);
      break;
    case DrainStage::kConcluding:
      call(HolderStep::kConclude);
      holders_.pool().state().local_changes.add(1);
      break;
    default:
      thaw(std::exchange(held_, {}), decided_ && !writing_ ? kNobodyWrites : 0);
  }
  return StageOutcome::kGoOn;
}

std::vector<HolderAnswer> DrainRoot::call(HolderStep step, uint64_t argument, const std::string& payload) {
  return holders_.call(route_, file_, aggregation_.holder_ids(), {step, argument, id_}, payload);
}

std::vector<HolderAnswer> DrainRoot::call(std::span<const HolderId> ids, HolderStep step, uint64_t argument) {
  return holders_.call(route_, file_, ids, {step, argument, id_});
}

void DrainRoot::thaw(std::span<const HolderId> ids, uint64_t bits) {
  if (!ids.empty()) holders_.dismiss(route_, file_, asked_, ids, {HolderStep::kThaw, bits, id_});
}

// Asks for all of them at once. Returns how many it has got before the first that it has not.
size_t DrainRoot::hold(std::span<const HolderId> ids, uint64_t patience) {
  const HolderCall request{order_.behind ? HolderStep::kHoldBehind : HolderStep::kHold, held_.empty() ? 0U : 1U, id_};
  std::vector<HolderAnswer> answers;
  const auto failure = holders_.try_call(route_, file_, ids, request, {}, patience, answers);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!answers[i].busy()) held_.push_back(ids[i]);
  }
  if (failure) throw Error(*failure);
  return std::ranges::find_if(answers, &HolderAnswer::busy) - answers.begin();
}

// Two drains cannot deadlock, because each waits without limit only while it has just the logs before that one in their
// order. Of the agents that try at once, the one that gets the first log leads. It waits a little for the others, whose
// own agents may be writing behind the program.
bool DrainRoot::hold_all() {
  const uint64_t patience = order_.behind ? kSecond / 2 : kSecond / 10;
  for (std::span<const HolderId> rest = asked_.all; !rest.empty();) {
    if (hold(rest.first(1), order_.behind ? 0 : UINT64_MAX) == 0) return false;
    rest = rest.subspan(1 + hold(rest.subspan(1), patience));
    if (order_.behind) return rest.empty();
    const size_t in_order = asked_.all.size() - rest.size();
    const std::vector<HolderId> beyond(held_.begin() + static_cast<int64_t>(in_order), held_.end());
    held_.resize(in_order);
    thaw(beyond, 0);
  }
  return true;
}

// No log takes a record until all are frozen. So no record after a log's cut is older than one before another's.
StageOutcome DrainRoot::freeze() {
  id_ = random_word() % (CheckedWord::kLargest >> kPhaseBits) + 1;
  aggregation_ = {{Striping::of(file_.real()), order_.hints, order_.end}};
  reports_.clear();
  decided_ = false;
  asked_ = holders_.census(route_, file_);
  if (!hold_all()) return StageOutcome::kGaveWay;
  for (const auto& [head, payload] : call(held_, HolderStep::kFreeze)) {
    if (head.report.state != LogState::kFrozen && !is_undecided(head.report.state)) continue;
    unpack(payload, aggregation_.holdings.emplace_back());
    reports_.push_back(head.report);
  }
  return reports_.empty() ? check() : StageOutcome::kGoOn;
}

StageOutcome DrainRoot::decide() {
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
  call(aborting, HolderStep::kAbort);
  call(committing, HolderStep::kCommit);
  call(committing, HolderStep::kConclude);
  decided_ = true;
  if (order_.only_decides) return StageOutcome::kNothingToFree;
  if (!file_.real().writable()) file_.real().revalidate();  // A stale size would pass for a truncation.
  aggregation_.terms.size = file_.real().status().size;
  return StageOutcome::kGoOn;
}

// A log that this drain has not frozen may be the evidence that the others need, or may need theirs.
void DrainRoot::require_every_log() {
  Marks marks(file_.real());
  const Census census(holders_.pool(), holders_.directory(), route_, file_.real(), marks);
  census.require_whole(file_.real(), marks);
  std::vector<HolderId> others;
  std::ranges::set_difference(census.all, asked_.all, std::back_inserter(others));
  for (const HolderAnswer& answer : call(others, HolderStep::kDescribe)) {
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
  if (order_.then) file_.secure_drained();
  return StageOutcome::kGoOn;
}

void finish_interrupted_drain(Holders& holders, const Route& route, BufferedFile& file) {
  const JointDrain order{.only_decides = true};
  DrainRoot root(holders, route, file, order);
  const auto failure = failure_of([&] { run_stages([&](DrainStage stage) { return root.lead(stage); }); });
  if (failure) throw file.explained(*failure);
}

}  // namespace pmembb
