// pmembb drain: finishes what ended jobs have left in the logs, alone or under mpiexec.

#include "fcoll/rescue.hpp"
#include "ompi/open_mpi.hpp"
#include "ompi/progress_hook.hpp"
#include "tools/launched.hpp"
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

// Drains the files that the pools of one Job hold.
Json drain_pools(Job& job, Communicator comm, const Arguments& arguments) {
  const Group group(job.cluster(), std::move(comm));
  const auto new_bar = [&] {
    return [bar = std::make_shared<ProgressBar>(group.is_root() && !arguments.json)](double done) { bar->show(done); };
  };
  Json result{{"files", Json::array()}};
  for (const RescuedFile& file : rescue(job, group, {arguments.files, arguments.into, !is_under_mpiexec(), new_bar})) {
    Json& listed = result["files"].emplace_back(Json{{"path", file.path}, {"bytes_drained", file.bytes_drained}});
    if (!file.error.empty()) listed["error"] = file.error;
    if (!file.note.empty()) listed["note"] = file.note;
  }
  const auto damage = failure_of([&] { group.together([&] { job.pool().require_sound_tables(); }); });
  if (damage) result["error"] = damage->what();
  return result;
}

Json drain_alone(const Arguments& arguments) {
  Job job({}, {.path = arguments.path}, {}, "--path", false);
  return drain_pools(job, {}, arguments);
}

// A node without a pool takes part with a temporary one, since the files may still have to be looked at.
Json drain_as(Communicator world, Communicator group, const Arguments& arguments) {
  // Kept open, since an empty default pool goes with its last user. The job reports any other failure on all ranks.
  std::unique_ptr<Pool> own;
  const auto failure = failure_of([&] { own = open_existing_pool(arguments.path); });
  const bool has_pool = !failure || failure->cause() != Cause::kNoSuchFile;
  Job job(std::move(world), {.path = has_pool ? arguments.path : ""}, open_mpi::library(), "--path", !has_pool);
  const ProgressHook progress(job.cluster().mailbox());
  job.cluster().connect(job.cluster().world());
  for (const std::string& line : job.cluster().world().rank() == 0 ? job.notices() : std::vector<std::string>())
    warn(line);
  Json result{{"path", job.pool().file().path()}, {"owner", geteuid()}};
  result.update(drain_pools(job, std::move(group), arguments));
  return Json::array({result});
}

bool print(const Json& pools, const Arguments& arguments) {
  const bool idle =
      std::ranges::all_of(pools, [](const Json& pool) { return pool.value("files", Json::array()).empty(); });
  if (idle && !arguments.json) fmt::print("nothing to drain\n");
  return print_report(pools, arguments.json, [](const Json& pool) {
    for (const Json& file : pool["files"]) {
      if (file.contains("error")) continue;
      fmt::print("{}: drained {}{}\n", quote(file["path"].get<std::string>()), format_bytes(file["bytes_drained"]),
                 file.contains("note") ? "; " + file["note"].get<std::string>() : "");
    }
  });
}

bool drain_together(Communicator world, const Arguments& arguments) {
  const bool speaks = world.rank() == 0;
  const Json pools = drain_as(std::move(world), Communicator::split(MPI_COMM_WORLD), arguments);
  return !speaks || print(pools, arguments);
}

}  // namespace

bool drain_command(const Arguments& arguments) {
  if (!arguments.into.empty() && arguments.files.size() != 1) throw Error(Cause::kBadArgument, "--into takes one FILE");
  PoolFile::find_all(arguments.path);  // A mistyped path must not pass for a node without a pool.
  if (is_under_mpiexec())
    return run_under_mpiexec([&](Communicator world) { return drain_together(std::move(world), arguments); });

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
