#include "fcoll/empty_logs.hpp"

#include "logstore/log/roster.hpp"

namespace pmembb {
namespace {

// An empty log may still be what explains the file's time, or the end of a drain, to other nodes' logs.
bool is_needed_by_others(const FileLog& log, const Marks& marks) {
  const auto remains = [&](const Follower& follower) { return !marks.has_left(follower.address); };
  return marks.lead_to(log) && (marks.logs() != std::vector{log.address()} || !marks.charters().empty() ||
                                std::ranges::any_of(Roster(log).followers(), remains));
}

// Whether the others have drained the file without this member, or its charter never came into force.
bool is_left_behind(const FileLog& member, const BufferedFile* file) {
  if (file == nullptr || !member.live() || !Marks(file->real()).charters().empty()) return false;
  // Another node has set the mark, even if this job has only one.
  const auto real = RealFile::open_to_drain(file->real().path(), RealFile::Writers::kSeveralNodes);
  if (!real->is(member.id()) || !real->writable() || !Marks::fresh(*real).charters().empty()) return false;
  return shows_marks_of(*real, member);
}

}  // namespace

void reclaim_empty_logs(Job& job) {
  for (FileLog& log : FileLog::all(job.pool())) {
    failure_of([&] {  // What cannot be reclaimed now stays for 'pmembb status' to show.
      const bool leaving = log.state() == LogState::kLeaving;
      const bool own = leaving && log.entry().job == job.pool().job();
      if (log.holds_bursts() || (!own && log.in_use_by_running_job())) return;
      if (!leaving && !log.is_member() && log.unwritten_bytes() != 0) return;
      const auto lock = DrainLock::try_take(log, false);
      if (!lock || !log.exists()) return;
      if (!leaving && log.is_member()) {
        if (!is_left_behind(log, job.files().add(log, log.path()).get()) || log.in_use_by_running_job()) return;
        log.recover();
      } else if (!leaving) {
        const auto file = job.files().add(log, log.path());
        if (file && is_needed_by_others(log, Marks(file->real()))) return;
        if (log.in_use_by_running_job()) return;
        log.recover();
        if (!log.segments().empty() || !job.pool().damaged_segments().empty()) return;
      }
      job.files().discard(log, log.path(), BufferedFile::Notice::kNote);
    });
  }
}

}  // namespace pmembb
