#include "fcoll/dead_logs.hpp"

#include "logstore/file/deferred_witness.hpp"
#include "logstore/file/lost_file.hpp"
#include "logstore/file/side_folder.hpp"

namespace pmembb {
namespace {

// Of a log's file.
enum Fate { kNeedsTheLog, kDeleted, kRewritten, kUnmarked, kNotFound };
constexpr std::array kReasons{"", "its file has been deleted or replaced", "its file has been changed by someone else",
                              "its file no longer leads to it", "its file cannot be found"};

Whereabouts look_for_file(const FileLog& log, bool thorough) {
  const OpenByName open = [](const std::string& path) {
    return RealFile::open_to_drain(path, RealFile::Writers::kSeveralNodes);
  };
  if (auto file = open_if_same(log.path(), log.id(), open)) return {std::move(file)};
  const DeferredWitness witness(log);
  DeferredWitnessEntry* entry = witness.entry();
  if (!thorough && entry != nullptr && entry->searched != 0) return {};
  if (auto file = find_file(log.path(), log.id(), open)) return {std::move(file)};
  Whereabouts found = trace_file(log.path(), log.id(), witness.handle(), open);
  if (entry != nullptr) entry->searched = !found.file && !found.deleted;
  return found;
}

uint64_t time_since_last_write(const FileLog& log) {
  uint64_t latest = 0;
  for (const Segment& segment : log.segments()) latest = std::max(latest, segment.latest_stamp());
  return std::max(log.pool().clock().now(), latest) - latest;
}

std::vector<DeadLog> free_logs(FileTable& files, bool dry_run, const std::function<Fate(FileLog&)>& fate_of) {
  std::vector<DeadLog> freed;
  for (FileLog& log : FileLog::all(files.pool())) {
    failure_of([&] {  // What cannot be examined stays, and its drain says why.
      if (log.holds_bursts() || log.in_use_by_running_job()) return;
      const auto lock = DrainLock::try_take(log, false);
      const Fate fate = lock && log.exists() && !log.in_use_by_running_job() ? fate_of(log) : kNeedsTheLog;
      if (fate == kNeedsTheLog) return;
      DeadLog dead{log.path(), log.unwritten_bytes(), kReasons.at(fate)};
      if (fate == kDeleted && !dry_run) SideFolder::clear_after(dead.path, log.id());
      if (!dry_run) files.discard(log, dead.path, BufferedFile::Notice::kNote);
      freed.push_back(std::move(dead));
    });
  }
  return freed;
}

}  // namespace

std::vector<DeadLog> free_dead_logs(FileTable& files, const Collection& order) {
  return free_logs(files, order.dry_run, [&](const FileLog& log) {
    if (time_since_last_write(log) < order.older_than) return kNeedsTheLog;
    if (log.state() == LogState::kSetAside) return kRewritten;
    const Whereabouts found = look_for_file(log, true);
    if (found.file) return is_disowned(log, *found.file) ? kUnmarked : kNeedsTheLog;
    return found.deleted ? kDeleted : order.older_than ? kNotFound : kNeedsTheLog;
  });
}

std::vector<DeadLog> free_logs_of_deleted_files(FileTable& files, bool thorough) {
  return free_logs(files, false, [&](FileLog& log) {
    const Whereabouts found = look_for_file(log, thorough);
    // Without its mark, a log with the file's new name would pass for disowned.
    if (found.file && found.file->path() != log.path() && Marks::fresh(*found.file).lead_to(log))
      log.set_path(found.file->path());
    return found.deleted ? kDeleted : kNeedsTheLog;
  });
}

}  // namespace pmembb
