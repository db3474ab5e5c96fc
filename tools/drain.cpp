// pmembb drain: finishes what ended jobs have left in the logs, alone or under mpiexec.

#include "base/host.hpp"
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
Json drain_pools(Job& job, Communicator comm, const Arguments& arguments, bool by_itself) {
  const Group group(job.cluster(), std::move(comm));
  const auto new_bar = [&] {
    return [bar = std::make_shared<ProgressBar>(group.is_root() && !arguments.json)](double done) { bar->show(done); };
  };
  Json result{{"files", Json::array()}};
  for (const RescuedFile& file : rescue(job, group, {arguments.files, arguments.into, by_itself, new_bar})) {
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
  return drain_pools(job, {}, arguments, true);
}

// Each named file is left to the pools that have a log of it.
Json drain_each_alone(const std::vector<OwnedPool>& pools, const Arguments& arguments) {
  return for_each_pool(pools, [&] {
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
}

// Without the files that a report names.
Arguments rest_after(const Json& pools, Arguments arguments) {
  for (const Json& pool : pools) {
    for (const Json& file : pool.value("files", Json::array()))
      std::erase(arguments.files, file["path"].get<std::string>());
  }
  return arguments;
}

// With this user's own pools. A node without one takes part with a temporary one, since the files may still have to be
// looked at.
Json drain_own(Communicator world, Communicator group, const Arguments& arguments) {
  std::unique_ptr<Pool> own;  // Kept open, since an empty default pool goes with its last user.
  world.share_failure(failure_of([&] {
    if (geteuid() == 0 && std::ranges::all_of(find_pools(arguments.path), &OwnedPool::owner)) return;
    const auto failure = failure_of([&] { own = open_existing_pool(arguments.path); });
    if (failure && failure->cause() != Cause::kNoSuchFile)
      throw Error(failure->cause(), "--path is unusable on {}: {}", host_name(), failure->what());
  }));
  Job job(std::move(world), {.path = own ? arguments.path : ""}, open_mpi::library(), "--path", !own);
  const ProgressHook progress(job.cluster().mailbox());
  job.cluster().connect(job.cluster().world());
  for (const std::string& line : job.cluster().world().rank() == 0 ? job.notices() : std::vector<std::string>())
    warn(line);
  Json result{{"path", job.pool().file().path()}, {"owner", geteuid()}};
  result.update(drain_pools(job, std::move(group), arguments, !is_under_mpiexec()));
  return result;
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

// On all ranks.
Json gather_reports(const Communicator& world, const Json& pools) {
  std::string bytes;
  for (const Json& pool : pools) Json::to_cbor(pool, bytes);
  bytes = world.gather(bytes);
  world.broadcast(bytes);
  return Json::from_cbor("\x9f" + bytes + "\xff");  // The brackets of an array.
}

// A process that has joined root's MPI job cannot shed root's rights. So before it does, one on each node drains the
// other users' pools as a plain drain would.
bool drain_together(std::vector<OwnedPool> found, const Arguments& arguments) {
  std::erase_if(found, [](const OwnedPool& pool) { return geteuid() != 0 || pool.owner == 0 || !is_first_on_node(); });
  const Json of_others = drain_each_alone(found, arguments);
  return run_under_mpiexec([&](Communicator world) {
    const bool speaks = world.rank() == 0;
    Json pools = gather_reports(world, of_others);
    if (const Arguments rest = rest_after(pools, arguments); arguments.files.empty() || !rest.files.empty())
      pools.push_back(drain_own(std::move(world), Communicator::split(MPI_COMM_WORLD), rest));
    return !speaks || print(pools, arguments);
  });
}

}  // namespace

bool drain_command(const Arguments& arguments) {
  if (!arguments.into.empty() && arguments.files.size() != 1) throw Error(Cause::kBadArgument, "--into takes one FILE");
  const std::vector<OwnedPool> found = find_pools(arguments.path);  // A mistyped path throws.
  if (is_under_mpiexec()) return drain_together(found, arguments);

  Json pools = drain_each_alone(found, arguments);
  // The other files are looked at once, to say why they have no log here.
  if (const Arguments rest = rest_after(pools, arguments); !rest.files.empty())
    pools.push_back(drain_own({}, {}, rest));
  return print(pools, arguments);
}

}  // namespace pmembb
