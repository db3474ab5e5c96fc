// pmembb drain: finishes what ended jobs have left in the logs, alone or under mpiexec.

#include <absl/strings/str_split.h>

#include <filesystem>
#include <set>

#include "fcoll/takeover.hpp"
#include "fcoll/dead_bursts.hpp"
#include "fcoll/joint_drain.hpp"
#include "ompi/open_mpi.hpp"
#include "ompi/progress_hook.hpp"
#include "tools/pools.hpp"

namespace pmembb {
namespace {

class ProgressBar {
 public:
  explicit ProgressBar(bool wanted) : shown_(wanted && isatty(STDERR_FILENO) != 0) {}
  ~ProgressBar() {
    if (percent_ >= 0) fmt::print(stderr, "\r{:{}}\r", "", kWidth + 8);
  }

  void show(double fraction) {
    const int percent = static_cast<int>(fraction * 100);
    if (!shown_ || std::exchange(percent_, percent) == percent) return;
    fmt::print(stderr, "\r[{:{}}] {:3}%", std::string(percent * kWidth / 100, '#'), kWidth, percent);
  }

 private:
  static constexpr int kWidth = 40;
  bool shown_;
  int percent_ = -1;
};

// Drains the files that the pools of one Job hold. All its ranks go through the same files in the same order.
class Drain {
 public:
  Drain(Job& job, Communicator comm, const Arguments& arguments)
      : job_(job), group_(job.cluster(), std::move(comm)), arguments_(arguments) {}

  Json run() {
    group_.together([&] {
      if (group_.leads_node()) reclaim_empty_logs(job_);
    });
    std::map<std::string, Json> bursts = arguments_.into.empty() ? finish_bursts() : std::map<std::string, Json>();
    Json files = Json::array();
    for (const std::string& path : arguments_.files.empty() ? logged_paths() : arguments_.files) {
      auto finished = bursts.extract(std::filesystem::weakly_canonical(std::filesystem::absolute(path)));
      Json file = finished ? std::move(finished.mapped()) : Json{{"path", path}, {"bytes_drained", 0}};
      file["path"] = path;
      const auto failure = failure_of([&] {
        if (!file.contains("error")) file["bytes_drained"] = file["bytes_drained"].get<uint64_t>() + drain(path);
      });
      if (failure) file["error"] = failure->what();
      files.push_back(std::move(file));
    }
    for (auto& [path, file] : bursts) files.push_back(std::move(file));
    Json result{{"files", files}};
    const auto damage = failure_of([&] { group_.together([&] { job_.pool().require_sound_tables(); }); });
    if (damage) result["error"] = damage->what();
    return result;
  }

 private:
  // Returns what has become of the dead jobs' bursts on all nodes, by file.
  std::map<std::string, Json> finish_bursts() {
    const auto wanted = [&](const FileLog& log) {
      const auto is_its_file = [&](const std::string& path) { return is_log_of(log, path); };
      return group_.leads_node() && (arguments_.files.empty() || std::ranges::any_of(arguments_.files, is_its_file));
    };
    DeadBursts dead(job_.pool(), job_.files(), DeadBursts::Role::kOperator, wanted);
    group_.meet();
    std::string texts;
    for (const auto& [path, bytes, failure] : dead.finish()) {
      texts.append(fmt::format("{1}{0}{2}{0}{3}{0}", '\0', path, bytes, failure ? failure->what() : ""));
    }
    texts = group_.comm().gather(texts);
    group_.comm().broadcast(texts);
    const std::vector<std::string> fields = absl::StrSplit(texts, '\0');
    std::map<std::string, Json> files;
    for (size_t i = 0; i + 2 < fields.size(); i += 3) {
      Json& file = files.try_emplace(fields[i], Json{{"path", fields[i]}, {"bytes_drained", 0}}).first->second;
      file["bytes_drained"] = file["bytes_drained"].get<uint64_t>() + std::stoull(fields[i + 1]);
      if (!fields[i + 2].empty()) file["error"] = fields[i + 2];
    }
    return files;
  }

  // The names that the logged files have now, on any node.
  std::vector<std::string> logged_paths() {
    std::string names;
    for (const FileLog& log : FileLog::all(job_.pool())) {
      std::shared_ptr<BufferedFile> file;
      failure_of([&] { file = job_.files().add(log, log.path()); });
      names.append(file ? file->real().path() : log.path()).push_back('\0');
      if (file) job_.files().review(file);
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
    const std::vector<FileLog> logs = logs_of(path);
    const bool logged = group_.meet({.sum = logs.size()}).sum != 0;
    if (!logged && !arguments_.into.empty()) throw Error(Cause::kNoSuchFile, "there is no log of {}", quote(path));
    std::shared_ptr<BufferedFile> file;
    group_.together([&] {
      if (std::ranges::any_of(logs, &FileLog::in_use_by_running_job)) {
        throw Error(Cause::kFileInUse, "{} is in use by a running job, which will drain it or leave it", quote(path));
      }
      if (!arguments_.into.empty()) {
        file = job_.files().add(RealFile::open(arguments_.into, O_WRONLY | O_CREAT, 0666));
      } else if (logged && !std::filesystem::exists(path)) {
        throw left_behind(path, "has been deleted or moved");
      } else {
        file = job_.files().add(RealFile::open_to_drain(path));
      }
    });
    if (arguments_.into.empty()) {
      take_over(job_, group_, *file, Purpose::kOperator);
    } else {
      redirect(logs, *file);
    }

    const uint64_t before = file->counters()[kBytesDrained];
    ProgressBar bar(group_.is_root() && !arguments_.json);
    drain_jointly(job_, group_, *file,
                  {.salvage = true, .synced = true, .progress = [&](double done) { bar.show(done); }});
    const auto strays = failure_of([&] {
      for (const FileLog& log : logs) {
        if (!log.exists()) continue;
        throw left_behind(path, log.id().same_inode(file->real().id())
                                    ? "has been changed by someone else since its job ended"
                                    : "has been replaced by another file");
      }
    });
    const uint64_t drained = group_.meet({.sum = file->counters()[kBytesDrained] - before}, strays).sum;
    job_.files().review(file);
    return drained;
  }

  // Makes logs those of another file, or of the same one whatever has happened to it.
  void redirect(const std::vector<FileLog>& logs, BufferedFile& target) {
    job_.pool().expect_deferred_logs();
    FileOffset end = 0;
    group_.together([&] {
      if (logs.size() > 1)
        throw Error(Cause::kFileInUse, "several files of that name have logs, which cannot be merged");
      for (FileLog log : logs) {
        const DrainLock lock = DrainLock::take(log);
        log.recover(false);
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
        if (!target.mark(log)) throw Error::system("cannot mark", target.real().path());
      }
    });
  }

  Job& job_;
  const Group group_;
  const Arguments& arguments_;
};

Json drain_alone(const Arguments& arguments) {
  Job job({}, {.path = arguments.path}, nullptr, "--path", false);
  return Drain(job, {}, arguments).run();
}

// A node without a pool takes part with a temporary one, since the files may still have to be looked at.
Json drain_as(Communicator world, Communicator group, const Arguments& arguments) {
  // Kept open, since an empty default pool goes with its last user. The job reports any other failure on all ranks.
  std::unique_ptr<Pool> own;
  const auto failure = failure_of([&] { own = open_existing_pool(arguments.path); });
  const bool has_pool = !failure || failure->cause() != Cause::kNoSuchFile;
  Job job(std::move(world), {.path = has_pool ? arguments.path : ""}, ProgressHook::completed, "--path", !has_pool);
  const ProgressHook progress(job.cluster().mailbox());
  for (const std::string& line : job.cluster().world().rank() == 0 ? job.notices() : std::vector<std::string>())
    warn(line);
  Json result{{"path", job.pool().file().path()}, {"owner", geteuid()}};
  result.update(Drain(job, std::move(group), arguments).run());
  return Json::array({result});
}

bool print(const Json& pools, const Arguments& arguments) {
  const bool idle =
      std::ranges::all_of(pools, [](const Json& pool) { return pool.value("files", Json::array()).empty(); });
  if (idle && !arguments.json) fmt::print("nothing to drain\n");
  return print_report(pools, arguments.json, [](const Json& pool) {
    for (const Json& file : pool["files"]) {
      if (file.contains("error")) continue;
      fmt::print("{}: drained {}\n", quote(file["path"].get<std::string>()), format_bytes(file["bytes_drained"]));
    }
  });
}

bool drain_under_mpiexec(const Arguments& arguments) {
  open_mpi::start_without_components();
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  bool done = true;
  const auto failure = failure_of([&] {
    Communicator world = Communicator::split(MPI_COMM_WORLD);
    const Json pools = drain_as(std::move(world), Communicator::split(MPI_COMM_WORLD), arguments);
    if (rank == 0) done = print(pools, arguments);
  });
  if (failure && rank == 0) warn(failure->what());
  fflush(nullptr);
  PMPI_Finalize();
  return done && !failure;
}

}  // namespace

bool drain_command(const Arguments& arguments) {
  if (!arguments.into.empty() && arguments.files.size() != 1) throw Error(Cause::kBadArgument, "--into takes one FILE");
  PoolFile::find_all(arguments.path);  // A mistyped path must not pass for a node without a pool.
  if (getenv("OMPI_COMM_WORLD_SIZE") != nullptr || getenv("PMIX_RANK") != nullptr)
    return drain_under_mpiexec(arguments);

  // Each named file is left to the pools that have a log of it. The rest are looked at once, to say why there is none.
  Arguments rest = arguments;
  Json pools = for_each_pool(arguments.path, [&] {
    Arguments here = arguments;
    const auto pool = open_existing_pool(arguments.path);  // Keeps an empty one from going meanwhile.
    if (!arguments.files.empty()) {
      std::erase_if(here.files, [&](const std::string& file) {
        return std::ranges::none_of(FileLog::all(*pool), [&](const FileLog& log) { return is_log_of(log, file); });
      });
      if (here.files.empty()) return Json{{"files", Json::array()}};
    }
    return drain_alone(here);
  });
  for (const Json& pool : pools) {
    for (const Json& file : pool.value("files", Json::array())) std::erase(rest.files, file["path"].get<std::string>());
  }
  if (!rest.files.empty()) pools.push_back(drain_as({}, {}, rest)[0]);
  return print(pools, arguments);
}

}  // namespace pmembb
