#include "fcoll/rescue.hpp"

#include <absl/strings/str_split.h>

#include <set>

#include "base/host.hpp"
#include "fcoll/dead_bursts.hpp"
#include "fcoll/dead_logs.hpp"
#include "fcoll/empty_logs.hpp"
#include "fcoll/joint_drain.hpp"
#include "fcoll/mending.hpp"
#include "fcoll/takeover.hpp"
#include "logstore/file/deferred_witness.hpp"

namespace pmembb {
namespace {

// Null if nothing is at `path`.
std::unique_ptr<RealFile> open_if_present(const std::string& path, RealFile::Writers writers) {
  try {
    return RealFile::open_to_drain(path, writers);
  } catch (const Error& error) {
    if (error.cause() != Cause::kNoSuchFile && error.cause() != Cause::kBadFile) throw;
    return nullptr;
  }
}

class Rescuer {
 public:
  Rescuer(Job& job, const Group& group, const Rescue& order) : job_(job), group_(group), order_(order) {}

  std::vector<RescuedFile> run() {
    const auto failure = failure_of([&] {
      if (group_.leads_node()) reclaim_empty_logs(job_);
    });
    if (group_.meet({.sum = job_.pool().has_members()}, failure).sum != 0) job_.start_agents_for_members();
    std::map<std::string, RescuedFile> strays;
    if (order_.into.empty()) strays = finish_strays();
    std::vector<RescuedFile> files;
    for (const std::string& path : order_.paths.empty() ? logged_paths() : order_.paths) {
      auto finished = strays.extract(canonical_path(path));
      RescuedFile& file = files.emplace_back(finished ? std::move(finished.mapped()) : RescuedFile{});
      file.path = path;
      if (!file.error.empty()) continue;
      if (const auto failure = failure_of([&] { drain(file); })) file.error = failure->what();
    }
    for (auto& [path, file] : strays) files.push_back(std::move(file));
    return files;
  }

 private:
  // Returns what has become of the dead jobs' bursts, and of the logs of deleted files, on all nodes and by file.
  std::map<std::string, RescuedFile> finish_strays() {
    const auto wanted = [&](const FileLog& log) {
      const auto is_its_file = [&](const std::string& path) { return is_log_of(log, path); };
      return group_.leads_node() && (order_.paths.empty() || std::ranges::any_of(order_.paths, is_its_file));
    };
    std::optional<DeadBursts> dead;
    group_.together([&] { dead.emplace(job_.pool(), job_.files(), DeadBursts::Role::kOperator, wanted); });
    std::array<uint64_t, 2> opinion = dead->opinion();
    group_.comm().reduce(opinion, MPI_MAX);
    dead->agree(opinion);
    std::string texts;
    const auto add = [&](const RescuedFile& file) {
      texts += fmt::format("{1}{0}{2}{0}{3}{0}{4}{0}", '\0', file.path, file.bytes_drained, file.error, file.note);
    };
    for (const auto& [path, bytes, failure] : dead->finish()) add({path, bytes, failure ? failure->what() : ""});
    // Whoever names a file may want its log for --into.
    if (group_.leads_node() && order_.paths.empty()) {
      for (const DeadLog& log : free_logs_of_deleted_files(job_.files(), true))
        add({.path = log.path, .note = "a log has been freed, because " + log.reason});
    }
    texts = group_.comm().gather(texts);
    group_.comm().broadcast(texts);
    const std::vector<std::string> fields = absl::StrSplit(texts, '\0');
    std::map<std::string, RescuedFile> files;
    for (size_t i = 0; i + 3 < fields.size(); i += 4) {
      RescuedFile& file = files.try_emplace(fields[i], RescuedFile{fields[i]}).first->second;
      file.bytes_drained += std::stoull(fields[i + 1]);
      if (!fields[i + 2].empty()) file.error = fields[i + 2];
      if (!fields[i + 3].empty()) file.note = fields[i + 3];
    }
    return files;
  }

  // The names that the logged files have now, on any node.
  std::vector<std::string> logged_paths() {
    std::string names;
    for (const FileLog& log : FileLog::all(job_.pool())) {
      std::shared_ptr<BufferedFile> file;
      failure_of([&] { file = job_.files().add(log, log.path()); });  // Draining it meets the failure again.
      names.append(file ? file->real().path() : log.path()).push_back('\0');
      if (file) failure_of([&] { job_.files().review(file); });
    }
    names = group_.comm().gather(names);
    group_.comm().broadcast(names);
    const std::set<std::string> paths = absl::StrSplit(names, '\0', absl::SkipEmpty());
    return {paths.begin(), paths.end()};
  }

  std::vector<FileLog> logs_of(const std::string& path) {
    std::vector<FileLog> logs = group_.leads_node() ? FileLog::all(job_.pool()) : std::vector<FileLog>();
    std::erase_if(logs, [&](const FileLog& log) { return !is_log_of(log, path); });
    return logs;
  }

  // Such a thing puts no data at risk, so it is an error only for a file that was asked for.
  void leave_undone(RescuedFile& result, const Error& reason) const {
    (order_.paths.empty() ? result.note : result.error) = reason.what();
  }

  void drain(RescuedFile& result) {
    const std::string& path = result.path;
    std::vector<FileLog> logs;
    bool in_use = false;
    const auto failure = failure_of([&] {
      logs = logs_of(path);
      in_use = std::ranges::any_of(logs, &FileLog::in_use_by_running_job);
    });
    const Group::Tally found = group_.meet({.sum = logs.size(), .opinion = in_use}, failure);
    const bool logged = found.sum != 0;
    if (found.opinion != 0) {
      return leave_undone(result, Error(Cause::kFileInUse,
                                        "{} is in use by a running job, which will drain it or leave it", quote(path)));
    }
    if (!logged && !order_.into.empty()) throw Error(Cause::kNoSuchFile, "there is no log of {}", quote(path));
    std::shared_ptr<BufferedFile> file;
    group_.together([&] {
      if (!order_.into.empty()) {
        file = job_.files().add(RealFile::open(order_.into, O_WRONLY | O_CREAT, 0666, job_.files().writers()));
      } else if (auto real = open_if_present(path, job_.files().writers()); real || !logged) {
        file = job_.files().add(real ? std::move(real) : RealFile::open_to_drain(path));
      } else {
        throw left_behind(path, "has been deleted or moved");
      }
    });
    const uint64_t before = file->counters()[kBytesDrained];
    const Purpose purpose = order_.by_itself ? Purpose::kOperatorOfNode : Purpose::kOperator;
    if (!order_.into.empty()) redirect(logs, *file);
    const bool by_itself = order_.into.empty() && take_over(job_, group_, *file, purpose) == Inheritance::kPartDrained;
    if (!by_itself) {
      drain_jointly(job_, group_, *file,
                    {.salvage = true, .synced = true, .progress = order_.progress ? order_.progress() : nullptr});
    }
    bool set_aside = false;
    const auto strays = failure_of([&] {
      if (group_.leads_node()) reclaim_empty_logs(job_);
      if (!by_itself) set_aside = check_leftovers(logs, *file, path);
    });
    const Group::Tally done = group_.meet({file->counters()[kBytesDrained] - before, set_aside}, strays);
    result.bytes_drained += done.sum;
    if (done.opinion != 0) leave_undone(result, left_behind(path, kChangedBySomeoneElse));
    if (by_itself && !Marks::fresh(file->real()).empty()) result.note = "other nodes have yet to drain their parts";
    failure_of([&] { job_.files().review(file); });  // It only lets go of a descriptor.
  }

  // Returns whether any of this node's `logs` stays because the file no longer leads to it.
  static bool check_leftovers(const std::vector<FileLog>& logs, const BufferedFile& file, const std::string& path) {
    bool any = false;
    for (const FileLog& log : logs) {
      if (log.exists() && !file.real().is(log.id())) throw left_behind(path, "has been replaced by another file");
      if (log.live() && !shows_marks_of(file.real(), log))
        throw left_behind(path, "has been moved away from its marks");
      any = any || log.exists();
    }
    return any;
  }

  // Makes logs those of another file, or of the same one whatever has happened to it.
  void redirect(const std::vector<FileLog>& logs, BufferedFile& target) {
    job_.pool().expect_deferred_logs();
    FileOffset end = 0;
    bool enrolled = false;  // Known before any node sets a mark, which its followers would take for their old home's.
    group_.together([&] {
      if (logs.size() > 1)
        throw Error(Cause::kFileInUse, "several files of that name have logs, which cannot be merged");
      for (FileLog log : logs) {
        const DrainLock lock = DrainLock::take(log);
        log.recover();
        if (log.state() == LogState::kSetAside) log.take_step(LogEvent::kReinstate);
        enrolled = Marks::fresh(target.real()).lead_to(log);
        log.entry().kind = static_cast<uint64_t>(LogKind::kDeferred);  // From now on its mark decides.
        for (const Segment& segment : log.segments()) end = std::max(end, segment.live().end);
      }
    });
    group_.comm().reduce({&end, 1}, MPI_MAX);
    group_.at_root([&] {
      Marks::fresh(target.real()).remove_ledger_note();
      if (target.real().status().size < end) target.real().truncate(end);  // Or its size would pass for a truncation.
    });
    group_.together([&] {
      for (FileLog log : logs) {
        log.bind(target.real().id(), target.real().path(), target.real().status().modified);
        DeferredWitness(log).begin(target.real());
        if (enrolled) continue;
        Roster(log).clear();  // Its followers get marks of their own too, or are not at hand.
        if (!target.mark(log)) throw Error::system("cannot mark", target.real().path());
      }
    });
    group_.at_root([&] {
      if (job_.holders().census(group_, target).needs_mending()) mend(job_.holders(), target, Mending::kRebuild);
    });
  }

  Job& job_;
  const Group& group_;
  const Rescue& order_;
};

}  // namespace

std::vector<RescuedFile> rescue(Job& job, const Group& group, const Rescue& order) {
  return Rescuer(job, group, order).run();
}

bool is_log_of(const FileLog& log, const std::string& path) {
  if (canonical_path(path) == log.path()) return true;
  const auto real = open_if_present(path, RealFile::Writers::kThisNode);
  return real && real->is(log.id());
}

}  // namespace pmembb
