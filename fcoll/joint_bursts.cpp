#include "fcoll/joint_bursts.hpp"

#include <cstring>

#include "fcoll/aggregate.hpp"
#include "logstore/drain/burst_drain.hpp"
#include "logstore/drain/shared_drain.hpp"
#include "logstore/file/witness.hpp"

namespace pmembb {
namespace {

// Two groups that drain one file at once may each hold a lock that the other needs. Both then drain node by node.
constexpr uint64_t kLockPatience = kSecond;

// What a node's leader tells the group. All words are zero for a node without bursts.
struct Report {
  Holding holding{.bounds = {0, 0}};
  uint64_t blocked = 0;
};

using Terms = Aggregation::Terms;

class JointBursts {
 public:
  JointBursts(Job& job, const Group& group, BufferedFile& file) : job_(job), group_(group), file_(file) {}

  void run(const DrainHints& hints) {
    auto failure = failure_of([&] { write(hints); });
    // Only now has every node stopped writing, so that what a witness sees of the file lasts.
    file_.set_failure(failure ? std::optional(file_.drain_error(*failure)) : std::nullopt);
    if (failure) file_.note_lost_write(*file_.failure());
    group_.together([&] {
      if (lock_ && !failure) {
        log_->advance(cut_, kEndOfLog);
        // Other nodes may have written this one's records to the real file.
        if (group_.node_count() > 1) job_.pool().state().remote_changes.add(1);
        free_drained_records(file_, *log_);
      }
      if (lock_) note_outcome(file_, *log_, failure);
      lock_.reset();
      if (blocked_ && group_.leads_node()) drain_all_bursts(file_);
    });
    // No rank gets here while a record can still be read, or replayed, over what it writes next.
    failure_of([&] {  // It must not fail on this rank alone. The file keeps a failure for its sync or close.
      job_.bursts().end(file_);
      if (log_) file_.remove_if_unused(*log_);
    });
    if (failure)
      throw group_.is_root() ? file_.drain_error(*failure)
                             : Error(failure->cause(), "{}", file_.drain_error(*failure).what());
  }

 private:
  Report seal() {
    log_ = group_.leads_node() ? file_.burst_log() : std::nullopt;
    if (!log_) return {};
    lock_ = DrainLock::take_within(*log_, kLockPatience);
    if (!lock_) return {.blocked = 1};
    if (!log_->exists()) return {};
    dismiss_helpers(*log_);
    cut_ = log_->seal();
    const Holding holding = Holding::of(*log_, job_.cluster().node(), cut_);
    if (holding.bounds.empty()) return {};
    Witness(*log_).announce(holding.bounds);
    return {holding};
  }

  // Each node's words are zero on all other ranks, so one reduction tells everybody everything.
  std::pair<Terms, std::vector<Report>> exchange(const Terms& terms, const Report& report) const {
    constexpr size_t kTerms = sizeof(Terms) / sizeof(uint64_t);
    constexpr size_t kReport = sizeof(Report) / sizeof(uint64_t);
    std::vector<uint64_t> words(kTerms + group_.node_count() * kReport);
    if (group_.is_root()) std::memcpy(words.data(), &terms, sizeof terms);
    std::memcpy(&words[kTerms + group_.node_place() * kReport], &report, sizeof report);
    group_.comm().reduce(words, MPI_MAX);
    std::vector<Report> reports(group_.node_count());
    std::memcpy(static_cast<void*>(reports.data()), &words[kTerms], reports.size() * sizeof(Report));
    return {object_from<Terms>({reinterpret_cast<char*>(words.data()), sizeof(Terms)}), std::move(reports)};
  }

  void write(const DrainHints& hints) {
    Report own{};
    auto failure = failure_of([&] { own = seal(); });
    const auto [terms, reports] = exchange({group_.is_root() ? Striping::of(file_.real()) : Striping(), hints}, own);
    Aggregation aggregation{terms};
    for (const Report& report : reports) {
      blocked_ = blocked_ || report.blocked != 0;
      if (report.holding.id.token != 0) aggregation.holdings.push_back(report.holding);
    }
    if (blocked_) {
      lock_.reset();
      aggregation.holdings.clear();
    }
    group_.together([&] {
      if (failure) throw Error(failure->cause(), "{}", failure->what());
      for (FileLog& log : job_.holders().local_logs(aggregation.holder_ids())) {
        const std::vector<Damage> damage = log.verify(UINT64_MAX, {}, true);
        if (!damage.empty()) throw Error(Cause::kIo, "{}", damage_error(file_.real().path(), damage).what());
      }
    });
    if (aggregation.holdings.empty()) return;
    group_.meet({}, aggregate(job_, group_, file_, aggregation, [&](bool) { file_.secure_bursts(); }));
  }

  Job& job_;
  const Group& group_;
  BufferedFile& file_;
  std::optional<FileLog> log_;  // On a node's leader.
  std::optional<DrainLock> lock_;
  uint64_t cut_ = 0;
  bool blocked_ = false;
};

}  // namespace

void end_bursts_together(Job& job, const Group& group, BufferedFile& file, const DrainHints& hints) {
  const Counters::Timer timer(file.counters(), kNanosecondsBlocked);
  const Bursts::Hold hold(job.bursts());
  if (!group.alone()) return JointBursts(job, group, file).run(hints);
  const auto failure = failure_of([&] { drain_all_bursts(file); });
  job.bursts().end(file);
  if (failure) throw Error(*failure);
}

}  // namespace pmembb
