#include "fcoll/rescue.hpp"

#include <absl/strings/str_split.h>

#include <set>

#include "base/host.hpp"
#include "fcoll/dead_bursts.hpp"
#include "fcoll/joint_drain.hpp"
#include "fcoll/mending.hpp"
#include "fcoll/takeover.hpp"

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
    std::map<std::string, RescuedFile> bursts;
    if (order_.into.empty()) bursts = finish_bursts();
    std::vector<RescuedFile> files;
    for (const std::string& path : order_.paths.empty() ? logged_paths() : order_.paths) {
      auto finished = bursts.extract(canonical_path(path));
      RescuedFile& file = files.emplace_back(finished ? std::move(finished.mapped()) : RescuedFile{});
      file.path = path;
      if (!file.error.empty()) continue;
      if (const auto failure = failure_of([&] { file.bytes_drained += drain(path); })) file.error = failure->what();
    }
    for (auto& [path, file] : bursts) files.push_back(std::move(file));
    return files;
  }

 private:
  // Returns what has become of the dead jobs' bursts on all nodes, by file.
  std::map<std::string, RescuedFile> finish_bursts() {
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
    for (const auto& [path, bytes, failure] : dead->finish()) {
      texts.append(fmt::format("{1}{0}{2}{0}{3}{0}", '\0', path, bytes, failure ? failure->what() : ""));
    }
    texts = group_.comm().gather(texts);
    group_.comm().broadcast(texts);
    const std::vector<std::string> fields = absl::StrSplit(texts, '\0');
    std::map<std::string, RescuedFile> files;
    for (size_t i = 0; i + 2 < fields.size(); i += 3) {
      RescuedFile& file = files.try_emplace(fields[i], RescuedFile{fields[i]}).first->second;
      file.bytes_drained += std::stoull(fields[i + 1]);
      if (!fields[i + 2].empty()) file.error = fields[i + 2];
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

  uint64_t drain(const std::string& path) {
    std::vector<FileLog> logs;
    const auto failure = failure_of([&] { logs = logs_of(path); });
    const bool logged = group_.meet({.sum = logs.size()}, failure).sum != 0;
    if (!logged && !order_.into.empty()) throw Error(Cause::kNoSuchFile, "there is no log of {}", quote(path));
    std::shared_ptr<BufferedFile> file;
    group_.together([&] {
      if (std::ranges::any_of(logs, &FileLog::in_use_by_running_job)) {
        throw Error(Cause::kFileInUse, "{} is in use by a running job, which will drain it or leave it", quote(path));
      }
      if (!order_.into.empty()) {
        file = job_.files().add(RealFile::open(order_.into, O_WRONLY | O_CREAT, 0666, job_.files().writers()));
      } else if (auto real = open_if_present(path, job_.files().writers()); real || !logged) {
        file = job_.files().add(real ? std::move(real) : RealFile::open_to_drain(path));
      } else {
        throw left_behind(path, "has been deleted or moved");
      }
    });
    bool partial = false;
    if (order_.into.empty()) {
      partial = take_over(job_, group_, *file, Purpose::kOperator) == Inheritance::kPart;
    } else {
      redirect(logs, *file);
      group_.at_root([&] {
        if (job_.holders().census(group_, *file).needs_mending()) mend(job_.holders(), *file, Mending::kRebuild);
      });
    }

    const uint64_t before = file->counters()[kBytesDrained];
    const auto show = order_.progress ? order_.progress() : nullptr;
    const auto progress = [&, noted_at = nanoseconds()](double done) mutable {
      if (show) show(done);
      if (!partial || nanoseconds() - noted_at < kLongestOwnChange / 4) return;
      noted_at = nanoseconds();
      Marks::add_working_note(file->real(), job_.pool().id());
    };
    drain_jointly(job_, group_, *file, {.salvage = true, .synced = true, .progress = progress});
    const auto strays = failure_of([&] {
      if (group_.leads_node()) reclaim_empty_logs(job_);
      for (const FileLog& log : logs) {
        // The followers of a home that is done need marks of their own, for their nodes to drain them in turn.
        if (partial && log.serves(file->real().id()) && log.segments().empty()) {
          const DrainLock lock = DrainLock::take(log);
          file->discard(log);
        }
        if (!log.exists()) continue;
        throw left_behind(path, file->real().is(log.id()) ? "has been changed by someone else since its job ended"
                                                          : "has been replaced by another file");
      }
    });
    const uint64_t drained = group_.meet({.sum = file->counters()[kBytesDrained] - before}, strays).sum;
    failure_of([&] { job_.files().review(file); });  // It only lets go of a descriptor.
    return drained;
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
      if (target.real().status().size < end) target.real().truncate(end);  // Or its size would pass for a truncation.
    });
    group_.together([&] {
      for (FileLog log : logs) {
        log.bind(target.real().id(), target.real().path(), target.real().status().modified);
        if (enrolled) continue;
        Roster(log).clear();  // Its followers get marks of their own too, or are not at hand.
        if (!target.mark(log)) throw Error::system("cannot mark", target.real().path());
      }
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
