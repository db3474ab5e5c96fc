#include "fcoll/takeover.hpp"

#include <fmt/ranges.h>

#include "fcoll/joint_drain.hpp"
#include "fcoll/mending.hpp"
#include "logstore/drain/node_by_node.hpp"
#include "logstore/file/deferred_witness.hpp"
#include "logstore/file/ledgers.hpp"

namespace pmembb {
namespace {

using Step = HolderStep;

// What the root finds, and tells the others.
enum Findings : uint64_t { kNoLogs, kOwnLogs, kInheritedLogs, kUnexplainedChange, kPartDrained };

class Takeover {
 public:
  Takeover(Job& job, const Group& group, BufferedFile& file, Purpose purpose)
      : job_(job), group_(group), file_(file), purpose_(purpose), marks_(file.real()) {}

  // `doubted` has a modification time that an earlier look could not explain.
  Findings examine(const std::optional<RealFile::Status>& doubted) {
    locate();
    if (marks_.copied() && (holder_ids_.empty() || purpose_ == Purpose::kProgram)) throw incomplete_copy(file_.real());
    if (holder_ids_.empty()) return by_itself_ ? kPartDrained : kNoLogs;
    job_.pool().expect_deferred_logs();
    entries_ = job_.holders().entries(group_, holder_ids_);
    job_.holders().require_logs_of(group_, file_.real(), holder_ids_, entries_);
    file_.real().revalidate();  // A stale size or time would pass for someone else's change.
    status_ = file_.real().status();

    bool inherited = census_.needs_mending();
    for (size_t i = 0; i < holder_ids_.size(); ++i)
      inherited = inherited || !exists(i) || entries_[i].job != job_.pool().job();
    if (inherited) return recover(doubted);
    const auto explains = [&](const FileEntry& entry) {
      return entry.polled.writers != 0 || explains_time(entry, status_.modified);
    };
    if (doubted || std::ranges::any_of(entries_, explains)) return kOwnLogs;
    respect_posix_changes(job_.holders(), group_, file_);
    return kUnexplainedChange;
  }

  const RealFile::Status& status() const { return status_; }

  // Once a node has drained its part by itself and gone, the others must do the same. Returns whether they have.
  bool finish_node_by_node() {
    if (!marks_.has_ledger_note()) return false;
    if (!Ledgers(file_.real()).remove_those_of_members() && !census_.charters.empty()) {
      marks_.remove_ledger_note();
      return false;
    }
    if (census_.needs_mending()) census_.require_whole(file_.real(), marks_);
    if (updated_) throw left_behind(file_.real().path(), kChangedBySomeoneElse);
    // An undecided log never goes by itself, so all the evidence is still there. Commits go first, and stay as such.
    const std::vector<LogReport> logs = call(Step::kDescribe);
    std::array<std::vector<HolderId>, 2> by_verdict;
    for (size_t i = 0; i < logs.size(); ++i) {
      if (is_undecided(logs[i].state)) by_verdict.at(commits(logs[i], logs) ? 1 : 0).push_back(holder_ids_[i]);
    }
    for (const auto& [ids, event] : {std::pair(by_verdict[0], LogEvent::kAbort),
                                     {by_verdict[1], LogEvent::kCommit},
                                     {by_verdict[1], LogEvent::kConclude}}) {
      job_.holders().call(group_, file_, ids, {Step::kDecide, static_cast<uint64_t>(event)});
    }
    call(Step::kDrainByItself);
    return true;
  }

  // Once the file grows again, nothing would show that it had been truncated.
  bool truncated() {
    const auto undecided = [](const FileEntry& entry) { return is_undecided(stored_state(entry)); };
    if (std::ranges::any_of(entries_, undecided)) finish_interrupted_drain(job_.holders(), group_, file_);
    const auto index = despite_interruptions(job_.holders(), group_, file_, holder_ids_, [&] {
      return job_.holders().index(Holders::reach(group_, holder_ids_), {status_.size});
    });
    return std::ranges::any_of(index->snapshots(), [&](const LogSnapshot& snapshot) {
      return std::ranges::any_of(snapshot.items(), [&](const LogSnapshot::Item& item) {
        // The size is read again, since another rank's close may have lengthened the file just now.
        return item.entry.size_recorded != 0 && item.entry.end > status_.size &&
               item.entry.end > (status_ = file_.real().status()).size;
      });
    });
  }

  void adopt() {
    call(Step::kAdopt, is_operator());
    std::vector<HolderId> missing;
    std::vector<uint64_t> tokens = census_.departed;
    for (size_t i = 0; i < holder_ids_.size(); ++i) {
      if (!exists(i)) tokens.push_back(missing.emplace_back(holder_ids_[i]).token);
    }
    job_.holders().call(group_, file_, missing, {Step::kCheckTables});  // Damage may be why they are missing.
    for (const LogAddress& mark : marks_.logs()) {
      if (std::ranges::find(tokens, mark.token) != tokens.end()) Marks::remove(file_.real(), mark);
    }
    job_.holders().strike_off(group_, file_, census_, tokens);
    if (updated_) keep_first_block(job_.holders(), group_, file_);
  }

  // Returns whether the logs must be examined again.
  bool mend_members(bool& unprotected) {
    if (census_.charters.empty() || (in_use_elsewhere_ && !census_.needs_mending())) return false;
    const bool restores = purpose_ == Purpose::kProgram;
    const Mending goal = restores ? Mending::kRestore : is_operator() ? Mending::kRebuild : Mending::kInherit;
    const auto failure = failure_of([&] { unprotected = !mend(job_.holders(), file_, goal).restored && restores; });
    // Logs that lack nothing can be used without agents.
    if (failure && (failure->cause() != Cause::kUnreachable || census_.needs_mending())) throw Error(*failure);
    return !failure;
  }

  const std::vector<HolderId>& holder_ids() const { return holder_ids_; }

 private:
  bool is_operator() const { return purpose_ == Purpose::kOperator || purpose_ == Purpose::kOperatorOfNode; }
  bool exists(size_t i) const { return entries_[i].token == holder_ids_[i].token; }
  std::vector<LogReport> call(Step step, uint64_t argument = 0) {
    std::vector<LogReport> reports;
    for (const HolderAnswer& answer : job_.holders().call(group_, file_, holder_ids_, {step, argument})) {
      reports.push_back(answer.head.report);
    }
    return reports;
  }

  void locate() {
    census_ = Census(job_.pool(), job_.cluster().directory(), group_, file_.real(), marks_);
    holder_ids_ = census_.all;
    if (purpose_ == Purpose::kBystander && census_.needs_mending())
      throw Error(Cause::kFileInUse, "the logs of {} must be rebuilt first", quote(file_.real().path()));
    // To a node by itself, the others are only yet to come.
    const bool may_give_up_nodes = purpose_ != Purpose::kOperatorOfNode;
    if (drains_by_itself() || (may_give_up_nodes && census_.can_be_made_whole())) return;
    if (may_give_up_nodes && !marks_.charters().empty())
      throw too_many_losses(job_.holders(), group_, file_, group_.nodes(), census_, marks_);
    census_.require_whole(file_.real(), marks_);
  }

  bool drains_by_itself() {
    if (!is_operator() || census_.whole()) return false;
    if (purpose_ == Purpose::kOperator && (census_.can_be_made_whole() || !has_only_independent_logs())) return false;
    std::vector<HolderId> own;
    bool has_stale_log = false;  // Such as a member's that the others have given up.
    for (const FileLog& log : FileLog::all(job_.pool())) {
      if (log.holds_bursts() || !file_.real().is(log.id())) continue;
      if (!marks_.lead_to(log) || log.state() == LogState::kLeaving) {
        has_stale_log = true;
        continue;
      }
      if (log.live() && !can_drain_by_itself(log, marks_)) {
        throw Error(Cause::kFileInUse,
                    "the job that wrote {} ended in the middle of a joint step of its nodes. Run 'pmembb drain' under "
                    "mpiexec with one rank on each",
                    quote(file_.real().path()));
      }
      own.push_back({job_.cluster().node(), log.slot(), log.token()});
    }
    if (own.empty() && !has_stale_log) return false;
    holder_ids_ = std::move(own);
    return by_itself_ = true;
  }

  // A job that ends cleanly notes which logs overlap no other.
  bool has_only_independent_logs() const {
    const auto independent = [&](const HolderId& holder_id) {
      const FileLog log(job_.pool(), holder_id.slot, holder_id.token);
      return holder_id.node == job_.cluster().node() && log.exists() && log.entry().independent != 0;
    };
    return !holder_ids_.empty() && std::ranges::all_of(holder_ids_, independent);
  }

  // Whether no log on another node can explain the file's time or its bytes.
  bool knows_as_much_as_the_others() const {
    const auto ended_cleanly = [](const FileLog& log) {
      const DeferredWitnessEntry* witness = DeferredWitness(log).entry();
      return witness != nullptr && witness->ended_cleanly != 0;
    };
    return marks_.logs().size() + marks_.charters().size() == 1 && !marks_.has_ledger_note() &&
           std::ranges::all_of(job_.holders().local_logs(holder_ids_), ended_cleanly);
  }

  Findings recover(const std::optional<RealFile::Status>& doubted) {
    const std::vector<LogReport> logs = call(Step::kDescribe);
    bool explained = marks_.explain_time(status_.modified);
    bool holds_data = !census_.lost_members.empty();
    for (size_t i = 0; i < logs.size(); ++i) {
      const LogReport& log = logs[i];
      if (log.state == LogState::kSetAside) return set_aside(true);
      in_use_elsewhere_ = in_use_elsewhere_ || log.in_use_elsewhere;
      explained = explained || log.in_use || (exists(i) && explains_time(entries_[i], status_.modified));
      // A lost member may have changed the file for as long as its job was running.
      explained = explained || (log.member && !census_.lost_members.empty() &&
                                status_.modified < entries_[i].own_change_began + kLongestOwnChange);
      const bool committed = is_undecided(log.state) && commits(log, logs);
      holds_data =
          holds_data || (log.state != LogState::kLeaving && (committed ? log.has_later_segments : log.has_segments));
    }
    if (!explained && holds_data) {
      if (!doubted || doubted->modified != status_.modified) return kUnexplainedChange;
      const OutsideChange change = judge(logs, *doubted);
      // What has been compared may be the bytes of another node, which has begun to drain since.
      file_.real().revalidate();
      if (file_.real().status().modified != status_.modified) return kUnexplainedChange;
      if (change >= OutsideChange::kRewrite) return set_aside(change == OutsideChange::kProvenRewrite);
      updated_ = change == OutsideChange::kFirstBlock;
    }
    if (by_itself_) Marks::add_working_note(file_.real(), job_.pool().id());
    call(Step::kRecover);
    if (!by_itself_) return kInheritedLogs;
    call(Step::kDrainByItself);
    return kPartDrained;
  }

  OutsideChange judge(std::span<const LogReport> logs, const RealFile::Status& status) {
    if (std::ranges::any_of(logs, [](const LogReport& log) { return is_undecided(log.state); }))
      return OutsideChange::kRewrite;
    const auto was_killed = [&](const FileLog& log) {
      const DeferredWitnessEntry* witness = DeferredWitness(log).entry();
      return witness != nullptr && witness->ended_cleanly == 0 &&
             status.modified + kLongestOwnChange > log.entry().modified;
    };
    using enum Marks::Activity;
    const bool is_jobs_own = std::ranges::all_of(job_.holders().local_logs(holder_ids_), was_killed) &&
                             (marks_.explain_time_by(kOfPosix, status.modified) ||
                              (by_itself_ && marks_.explain_time_by(kOfOneNode, status.modified)));
    const bool sees_all = by_itself_ || census_.lost_members.empty();
    const Doubt doubt = is_jobs_own ? Doubt::kFavoursTheLogs
                        : sees_all  ? Doubt::kFavoursTheFile
                                    : Doubt::kAllowsOnlyATouch;
    const OutsideChange change = judge_change(job_.holders(), group_, file_, holder_ids_, entries_, status, doubt);
    if (!by_itself_ || change != OutsideChange::kFirstBlock) return change;
    // Only all the logs together can give the first block up.
    return is_jobs_own ? OutsideChange::kHarmless : OutsideChange::kRewrite;
  }

  Findings set_aside(bool proven) {
    if (purpose_ == Purpose::kBystander) throw left_behind(file_.real().path(), kChangedBySomeoneElse);
    if (by_itself_ && !(proven && knows_as_much_as_the_others())) {
      throw Error(
          Cause::kFileInUse,
          "{} may have been changed by someone else since its job ended, which this node cannot tell by itself. "
          "Run 'pmembb drain' under mpiexec with one rank on each of the job's nodes",
          quote(file_.real().path()));
    }
    set_logs_aside(job_.holders(), group_, file_, holder_ids_, marks_, false);
    if (purpose_ == Purpose::kProgram) {
      warn(
          fmt::format("{} has been changed by someone else since an earlier job logged data for it. That log is not "
                      "replayed, and stays until 'pmembb discard'",
                      quote(file_.real().path())));
    }
    holder_ids_.clear();
    return kNoLogs;
  }

  Job& job_;
  const Group& group_;
  BufferedFile& file_;
  const Purpose purpose_;
  Marks marks_;
  Census census_;
  std::vector<HolderId> holder_ids_;
  std::vector<FileEntry> entries_;
  RealFile::Status status_{};
  bool by_itself_ = false;         // Only this node's part is to be drained.
  bool updated_ = false;           // Someone has changed the first block, and nothing else of the logs' bytes.
  bool in_use_elsewhere_ = false;  // Another job that is running has some of the logs.
};

// The program can read the logs even if this fails.
void drain_for_safety(Job& job, const Group& group, BufferedFile& file) {
  if (group.is_root()) {
    warn(fmt::format(
        "{} is drained now, because this job has too few nodes or too little room to restore its redundancy",
        quote(file.real().path())));
  }
  auto failure = failure_of([&] { drain_jointly(job, group, file, {.disbands = true}); });
  if (failure && group.is_root()) failure->tell();
}

}  // namespace

Error left_behind(const std::string& path, std::string_view what_happened) {
  return {Cause::kFileInUse,
          "{0} {1}, so its log is not replayed. The log stays until 'pmembb discard' drops it, or 'pmembb drain' with "
          "--into applies it to a file of your choice",
          quote(path), what_happened};
}

Inheritance take_over(Job& job, const Group& group, BufferedFile& file, Purpose purpose, bool may_do_without) {
  std::optional<Takeover> takeover;
  uint64_t found = kNoLogs;
  const auto examine = [&] {
    // A job may change the file and end in the middle of a look. The next look then finds that change on record.
    for (std::optional<RealFile::Status> doubted; group.is_root(); doubted = takeover->status()) {
      found = takeover.emplace(job, group, file, purpose).examine(doubted);
      if (found != kUnexplainedChange) break;
    }
  };
  auto failure = failure_of([&] {
    examine();
    if (found == kInheritedLogs && takeover->finish_node_by_node()) examine();
  });
  if (failure && failure->cause() == Cause::kIncomplete && may_do_without)
    failure = Error(Cause::kIncomplete, "{}", failure->what());
  found = group.meet({.sum = found}, failure).sum;
  if (found == kNoLogs) return Inheritance::kNothing;
  if (found == kPartDrained) return Inheritance::kPartDrained;
  job.pool().expect_deferred_logs();
  bool unprotected = false;
  if (found == kInheritedLogs) {
    std::vector<HolderId> holder_ids = takeover ? takeover->holder_ids() : std::vector<HolderId>();
    group.comm().broadcast(holder_ids);
    group.together([&] {
      for (FileLog& log : job.holders().local_logs(holder_ids)) {
        if (!log.in_use_by_running_job()) log.verify(UINT64_MAX, {}, true);
      }
    });
    group.at_root([&] {
      // Another job may have changed the charter before these logs were held.
      for (int tries = 3; tries > 0 && found == kInheritedLogs && takeover->mend_members(unprotected); --tries)
        examine();
      takeover->adopt();
    });
  }
  bool truncated = false;
  failure = failure_of([&] { truncated = takeover && takeover->truncated(); });
  const Group::Tally due = group.meet({.sum = truncated, .opinion = unprotected && found != kNoLogs}, failure);
  if (due.sum != 0)
    drain_jointly(job, group, file, {.salvage = purpose != Purpose::kProgram && purpose != Purpose::kBystander});
  if (due.sum == 0 && due.opinion != 0) drain_for_safety(job, group, file);
  return Inheritance::kWhole;
}

}  // namespace pmembb
