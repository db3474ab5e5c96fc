#include "fcoll/drain.hpp"

#include "fcoll/dead_logs.hpp"
#include "fcoll/direct_change.hpp"
#include "fcoll/outside_change.hpp"
#include "fcoll/takeover.hpp"
#include "logstore/drain/burst_drain.hpp"

namespace pmembb {
namespace {

// Drains this node's log without stopping anyone's writes. False if it overlaps another, and needs a joint drain.
bool drain_node(Job& job, BufferedFile& file, FileLog log, const NodeDrain& order) {
  if (log.is_member()) return false;
  if (file.abandoned()) {
    file.discard(log);
    return true;
  }
  if (log.needs_joint_drain()) return false;
  if (const auto failure = failure_of([&] { write_node_log(file, log, order); })) throw file.drain_error(*failure);
  if (!free_drained_records(file, log, [&] { return job.holders().overlap(job.self(), file, log); })) return false;
  file.remove_if_unused(log);
  return true;
}

// Returns whether that has left nothing for a joint drain.
bool drain_alone(Job& job, BufferedFile& file, Thoroughness thoroughness, bool synced) {
  drain_all_bursts(file);
  if (const auto log = file.log()) {
    const DrainLock lock = job.holders().lock(*log);
    if (log->live() && !drain_node(job, file, *log, {.synced = synced})) return false;
  }
  std::vector<HolderId> others = job.holders().of(job.self(), file);
  if (const auto log = file.log()) std::erase(others, HolderId{job.cluster().node(), log->slot(), log->token()});
  const auto left_to_their_writers = [&] {
    return std::ranges::all_of(job.holders().index(Holders::reach(job.self(), others))->snapshots(),
                               [](const LogSnapshot& other) { return other.has_writers() || other.empty(); });
  };
  return others.empty() || (thoroughness == Thoroughness::kOwn &&
                            despite_interruptions(job.holders(), job.self(), file, others, left_to_their_writers));
}

// Frees at least one segment of a log, unless someone else has just done so.
void spill(Job& job, BufferedFile& file, const FileLog& log) {
  const uint64_t epoch = log.entry().polled.epoch;
  {
    const DrainLock lock = job.holders().lock(log);
    if (!log.live() || log.entry().polled.epoch != epoch) return;
    const size_t segments = log.segments().size();
    uint64_t written = 0;
    const auto enough_for_now = [&](const Extent& next) {
      return std::exchange(written, written + next.size()) < job.pool().geometry().size / 4;
    };
    if (drain_node(job, file, log, {.dense_only = true, .proceed = enough_for_now}) &&
        (!log.live() || log.segments().size() < segments || drain_node(job, file, log, {}))) {
      return;
    }
  }
  drain_jointly(job, job.self(), file, {});
}

}  // namespace

void drain(Job& job, const Group& group, BufferedFile& file, Thoroughness thoroughness, const DrainHints& hints,
           bool synced) {
  const Counters::Timer timer(file.counters(), kNanosecondsBlocked);
  job.background().cancel(file);
  file.set_failure(std::nullopt);
  bool enough = false;
  const auto failure = failure_of([&] { enough = group.alone() && drain_alone(job, file, thoroughness, synced); });
  if (failure) throw file.explained(*failure);
  if (!enough) drain_jointly(job, group, file, {.synced = synced, .hints = hints});
}

void resize(Job& job, const Group& group, BufferedFile& file, FileOffset size, const DrainHints& hints,
            const std::function<std::optional<FileOffset>()>& logged_end) {
  bool cuts_logs = false;
  const auto failure = failure_of([&] {
    if (!group.is_root()) return;
    const std::optional<FileOffset> end = logged_end();
    cuts_logs = end > size;
    if (cuts_logs || file.real().status().size == size) return;
    change_directly(job, file, end.has_value(), [&](auto&) { file.real().truncate(size); });
  });
  if (group.meet({.sum = cuts_logs}, failure).sum == 0) return;
  const Counters::Timer timer(file.counters(), kNanosecondsBlocked);
  drain_jointly(job, group, file, {.end = size, .hints = hints, .then = [&] {
                                     file.real().truncate(size);
                                     job.pool().state().local_changes.add(1);
                                   }});
}

void disband_if_idle(Job& job, const Route& route, BufferedFile& file) {
  failure_of([&] {
    const auto log = job.pool().knows_of_deferred_logs() ? file.log() : std::nullopt;
    if (log && log->is_member() && (log->segments().empty() || file.abandoned()))
      finish_interrupted_drain(job.holders(), route, file);
  });
}

bool make_room(Job& job) {
  job.bursts().end_all();
  if (!free_logs_of_deleted_files(job.files(), false).empty()) return true;
  std::vector<std::pair<uint64_t, FileLog>> by_age;
  for (const FileLog& log : FileLog::all(job.pool())) {
    if (!log.live() || log.holds_bursts() || (log.entry().job != job.pool().job() && log.in_use_by_running_job()))
      continue;
    uint64_t oldest = UINT64_MAX;
    for (const Segment& segment : log.segments()) oldest = std::min<uint64_t>(oldest, segment.entry().generation);
    if (oldest != UINT64_MAX) by_age.emplace_back(oldest, log);
  }
  std::ranges::sort(by_age, {}, [](const auto& item) { return item.first; });

  return std::ranges::any_of(by_age, [&](const auto& item) {
    const FileLog& log = item.second;
    bool freed = false;
    // A file that cannot be drained keeps its data, and says so at its own sync or at the end of the job.
    failure_of([&] {
      const auto file = job.files().add(log, log.path());
      if (!file) return;
      if (!log.in_use_by_running_job()) take_over(job, job.self(), *file, Purpose::kBystander);
      if (!file->has_handles()) respect_posix_changes(job.holders(), job.self(), *file);
      if (log.exists() && !log.serves(file->real().id())) return;
      spill(job, *file, log);
      freed = true;
      job.files().review(file);
    });
    return freed;
  });
}

}  // namespace pmembb
