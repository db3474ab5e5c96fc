#include "fcoll/takeover.hpp"

#include <fmt/ranges.h>

#include "fcoll/joint_drain.hpp"

namespace pmembb {
namespace {

using Step = HolderService::Step;

// How long after it was announced a change of ours may be dated, given slow servers and their clocks.
constexpr uint64_t kLongestOwnChange = 60 * kSecond;

// What the root finds, and tells the others.
struct Findings {
  bool inherited = false;
  bool truncated = false;
  bool marked = false;
};

class Takeover {
 public:
  Takeover(Job& job, const Group& group, BufferedFile& file, Purpose purpose)
      : job_(job), group_(group), file_(file), purpose_(purpose), marks_(file.real()) {}

  Findings examine() {
    locate();
    if (holder_ids_.empty()) return {};
    job_.pool().expect_deferred_logs();
    const std::vector<Holder> holders = job_.holders(group_, holder_ids_);
    entries_.resize(holder_ids_.size());
    for (size_t i = 0; i < holder_ids_.size(); ++i) {
      const Geometry& geometry = holders[i].geometry(job_.pool());
      if (holder_ids_[i].slot < geometry.file_count)
        holders[i].get(job_.pool(), geometry.file(holder_ids_[i].slot), &entries_[i]);
    }
    for (const Holder& holder : holders) holder.wait();
    file_.real().revalidate();  // A stale size or time would pass for someone else's change.
    status_ = file_.real().status();

    bool inherited = false;
    for (size_t i = 0; i < holder_ids_.size(); ++i)
      inherited = inherited || !exists(i) || entries_[i].job != job_.pool().job();
    if (inherited && !recover()) return {};
    return {inherited, truncated(), true};
  }

  void adopt() {
    call(Step::kAdopt, purpose_ == Purpose::kOperator);
    for (size_t i = 0; i < holder_ids_.size(); ++i) {
      if (exists(i)) continue;
      job_.service().call(group_, file_, {&holder_ids_[i], 1}, Step::kCheckTables);  // Damage may be why it is missing.
      Marks::remove(file_.real(), marks_.holders()[mark_of_[i]]);
    }
  }

  const std::vector<HolderId>& holder_ids() const { return holder_ids_; }

 private:
  bool exists(size_t i) const { return entries_[i].token == holder_ids_[i].token; }
  std::vector<uint64_t> call(Step step, uint64_t argument = 0) {
    return job_.service().call(group_, file_, holder_ids_, step, argument);
  }

  void locate() {
    std::vector<Mark> unreachable;
    for (size_t i = 0; i < marks_.holders().size(); ++i) {
      const Mark& mark = marks_.holders()[i];
      if (const auto node = job_.cluster().node_with(mark.pool)) {
        holder_ids_.push_back({*node, mark.slot, mark.token});
        mark_of_.push_back(i);
      } else {
        unreachable.push_back(mark);
      }
    }
    if (!unreachable.empty() && !drains_independently()) throw out_of_reach(file_.real(), marks_, unreachable);
  }

  // A job that ends cleanly notes which logs overlap no other. Those can be drained one node at a time.
  bool drains_independently() {
    const auto independent = [&](const HolderId& holder_id) {
      const FileLog log(job_.pool(), holder_id.slot, holder_id.token);
      return holder_id.node == job_.cluster().node() && log.exists() && log.entry().independent != 0;
    };
    partial_ = purpose_ == Purpose::kOperator && !holder_ids_.empty() && std::ranges::all_of(holder_ids_, independent);
    return partial_;
  }

  // False if the logs have been set aside.
  bool recover() {
    const std::vector<uint64_t> alive = call(Step::kIsAlive);
    const std::vector<uint64_t> with_segments = call(Step::kHasSegments);
    bool explained = marks_.explain_time(status_.modified);
    bool holds_data = false;
    bool prepared = true;
    for (size_t i = 0; i < holder_ids_.size(); ++i) {
      if (!exists(i)) continue;
      if (entries_[i].standing == static_cast<uint64_t>(Standing::kAside)) return set_aside();
      explained = explained || alive[i] != 0 || explains_time(entries_[i], status_.modified);
      const bool has_segments = with_segments[i] != 0;
      holds_data = holds_data || has_segments;
      prepared = prepared && (!has_segments || entries_[i].phase != static_cast<uint64_t>(Phase::kIdle));
    }
    if (!explained && holds_data && !prepared) return set_aside();
    if (partial_) Marks::add_departure_note(file_.real(), job_.pool().id(), Marks::kAnyTime);
    call(Step::kRecover, prepared);
    return true;
  }

  bool set_aside() {
    if (purpose_ != Purpose::kProgram) {
      throw left_behind(file_.real().path(), "has been changed by someone else since its job ended");
    }
    call(Step::kSetAside);
    for (const Mark& mark : marks_.holders()) Marks::remove(file_.real(), mark);
    warn(
        fmt::format("{} has been changed by someone else since an earlier job logged data for it. That log is not "
                    "replayed, and stays until 'pmembb discard'",
                    quote(file_.real().path())));
    holder_ids_.clear();
    return false;
  }

  bool truncated() {
    const auto index = job_.index(group_, holder_ids_, {status_.size});
    return std::ranges::any_of(index->snapshots(), [&](const LogSnapshot& snapshot) {
      return std::ranges::any_of(snapshot.items(), [&](const LogSnapshot::Item& item) {
        // The size is read again, since another rank's close may have settled the segment just now.
        return item.entry.size_recorded != 0 && item.entry.end > status_.size &&
               item.entry.end > (status_ = file_.real().status()).size;
      });
    });
  }

  Job& job_;
  const Group& group_;
  BufferedFile& file_;
  const Purpose purpose_;
  const Marks marks_;
  std::vector<HolderId> holder_ids_;
  std::vector<size_t> mark_of_;
  std::vector<FileEntry> entries_;
  RealFile::Status status_{};
  bool partial_ = false;
};

}  // namespace

Error left_behind(const std::string& path, std::string_view what_happened) {
  return {Cause::kFileInUse,
          "{0} {1}, so its log is not replayed. The log stays until 'pmembb discard' drops it, or 'pmembb drain' with "
          "--into applies it to a file of your choice",
          quote(path), what_happened};
}

Error out_of_reach(const RealFile& file, const Marks& marks, std::span<const Mark> unreachable) {
  std::vector<std::string> places;
  for (const Mark& mark : unreachable) places.push_back(quote(marks.location(mark)));
  return Error(
             Cause::kFileInUse,
             "{} is incomplete: part of it is in logs that are out of reach, at {}. Use those nodes and pools, or run "
             "'pmembb drain' under mpiexec with one rank on each; if that data is lost, 'pmembb discard' accepts the "
             "file as it is",
             quote(file.path()), fmt::join(places, ", "))
      .worth_telling();
}

bool explains_time(const FileEntry& entry, uint64_t modified) {
  return modified == entry.modified || (entry.rebooted != 0 && modified < entry.modified) ||
         (entry.own_changes != 0 && modified < entry.own_change_began + kLongestOwnChange);
}

void take_over(Job& job, const Group& group, BufferedFile& file, Purpose purpose) {
  std::optional<Takeover> take_over;
  Findings findings;
  const auto failure = failure_of([&] {
    if (group.is_root()) findings = take_over.emplace(job, group, file, purpose).examine();
  });
  const uint64_t found =
      group
          .meet({.sum = (findings.inherited ? 1U : 0U) + (findings.truncated ? 2U : 0U) + (findings.marked ? 4U : 0U)},
                failure)
          .sum;
  if (found != 0) job.pool().expect_deferred_logs();
  if ((found & 1) != 0) {
    std::vector<HolderId> holder_ids = take_over ? take_over->holder_ids() : std::vector<HolderId>();
    group.comm().broadcast(holder_ids);
    group.together([&] {
      for (const HolderId& holder_id : holder_ids) {
        if (holder_id.node == job.cluster().node()) FileLog(job.pool(), holder_id.slot, holder_id.token).verify(UINT64_MAX, {}, true);
      }
    });
    group.at_root([&] { take_over->adopt(); });
  }
  // Once the file grows again, nothing would show that it had been truncated.
  if ((found & 2) != 0) drain_jointly(job, group, file, {.salvage = purpose == Purpose::kOperator});
}

void reclaim_empty_logs(Job& job) {
  for (FileLog& log : FileLog::all(job.pool())) {
    const bool leaving = log.standing() == Standing::kLeaving;
    if (log.holds_bursts() || log.in_use_by_running_job() || (!leaving && log.unwritten_bytes() != 0)) continue;
    failure_of([&] {  // What cannot be reclaimed now stays for 'pmembb status' to show.
      const auto lock = DrainLock::try_take(log, false);
      const auto file = job.files().add(log, log.path());
      // An empty log may still be the witness that vouches for other nodes' logs.
      if (!lock || !log.exists() || log.in_use_by_running_job() || (file && Marks(file->real()).holders().size() > 1)) {
        return;
      }
      log.recover(false);
      if (!log.segments().empty() || !job.pool().damaged_segments().empty()) return;
      if (file) Marks::remove(file->real(), Mark::of(log));
      log.free();
    });
  }
}

}  // namespace pmembb
