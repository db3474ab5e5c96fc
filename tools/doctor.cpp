// pmembb doctor: checks what a job on this node will depend on.

#include <absl/strings/str_split.h>
#include <sys/resource.h>

#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "base/host.hpp"
#include "ompi/open_mpi.hpp"
#include "rma/verbs_probe.hpp"
#include "tools/file_system_check.hpp"

namespace pmembb {
namespace {

// Only a failure keeps jobs from running. A warning costs speed, or safety from some mishap.
Json good(std::string_view finding) { return {{"result", "ok"}, {"finding", finding}}; }
Json poor(std::string_view result, std::string_view finding, std::string_view remedy) {
  return {{"result", result}, {"finding", finding}, {"remedy", remedy}};
}

Json check_open_mpi() {
  const std::string mismatch = open_mpi::build_mismatch();
  if (mismatch.empty()) return good(open_mpi::running_version());
  return poor("failure", mismatch, "load the Open MPI that pmembb was built for, or rebuild pmembb");
}

// Another MPI's launcher would start each rank as a job of its own, or without pmembb.
Json check_launcher() {
  const char* folders = getenv("PATH");
  for (const absl::string_view folder : absl::StrSplit(folders != nullptr ? folders : "", ':')) {
    const std::filesystem::path found = std::filesystem::path(std::string(folder)) / "mpiexec";
    std::error_code unknown;
    if (access(found.c_str(), X_OK) != 0 || !std::filesystem::is_regular_file(found, unknown)) continue;
    if (std::filesystem::equivalent(found, PMEMBB_MPIEXEC, unknown)) return good(quote(found.string()));
    return poor("warning",
                fmt::format("the first mpiexec on PATH is {}, and not {}, which pmembb was built for",
                            quote(found.string()), quote(PMEMBB_MPIEXEC)),
                "start jobs with 'pmembb run', or load that Open MPI's module");
  }
  return poor("warning", "there is no mpiexec on PATH", "start jobs with 'pmembb run', or load Open MPI's module");
}

Json check_component() {
  // As a job's rank, since mpiexec may change the component path. The command holds no text of the user's.
  const char* launch =
      getenv("OMPI_COMM_WORLD_RANK") != nullptr ? "" : "'" PMEMBB_MPIEXEC "' --allow-run-as-root --bind-to none -n 1 ";
  const std::string command = fmt::format("{}'{}' --parsable </dev/null 2>/dev/null", launch, PMEMBB_OMPI_INFO);
  // NOLINTNEXTLINE(bugprone-command-processor)
  const std::unique_ptr<FILE, decltype([](FILE* pipe) { pclose(pipe); })> pipe(popen(command.c_str(), "r"));
  std::string listing;
  for (int next = 0; pipe && (next = fgetc(pipe.get())) != EOF;) listing.push_back(static_cast<char>(next));
  if (listing.empty()) {
    return poor("failure", "mpiexec cannot start a job", "run 'mpiexec -n 1 ompi_info' to see why");
  }
  for (const char* framework : {"io", "hook", "coll"}) {
    if (listing.find(fmt::format("mca:{}:pmembb:", framework)) != std::string::npos) continue;
    const bool installed =
        std::filesystem::exists(fmt::format("{}/mca_{}_pmembb.so", component_directory(), framework));
    return poor(installed ? "warning" : "failure",
                fmt::format("plain mpiexec does not load mca_{}_pmembb.so", framework),
                installed ? fmt::format("start jobs with 'pmembb run', load the module file, or add {} to "
                                        "mca_base_component_path",
                                        quote(component_directory()))
                          : "install pmembb again");
  }
  return good("the components load");
}

Json check_medium(const Pool& pool) {
  const std::string finding = fmt::format("{} of {} at {}", format_bytes(pool.geometry().size),
                                          name_of(pool.medium().kind()), quote(pool.file().path()));
  if (pool.medium().persistent()) return good(finding);
  return poor("warning", finding + ": pending data survives a crash of the job, but not of the node",
              "set io_pmembb_path to a devdax device, or to a directory on fsdax or NVMe");
}

// Schedulers give each job a mount of its own there, and remove it with the job.
Json check_lifetime(const Pool& pool) {
  const auto shm_line = [](const char* table) {
    std::string last;
    std::ifstream lines(table);
    for (std::string line; std::getline(lines, line);) {
      const std::vector<std::string> fields = absl::StrSplit(line, ' ');
      if (fields.size() > 4 && fields[4] == kDefaultPoolDirectory) last = fields[2] + fields[3];  // Device and root.
    }
    return last;
  };
  const std::string system = shm_line("/proc/1/mountinfo");
  const bool in_shm = pool.file().path().starts_with(kDefaultPoolDirectory);
  if (!in_shm || system.empty() || system == shm_line("/proc/self/mountinfo")) {
    return good("the pool is not on a /dev/shm of this job's own");
  }
  return poor("warning", "this /dev/shm is private, and pending data goes with it when the job ends",
              "run 'pmembb drain' in the batch script, or set io_pmembb_path to a place that outlives the job");
}

Json check_memlock(const Pool& pool) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return good("unlimited");
  const std::string finding = fmt::format("the limit is {}", format_bytes(limit.rlim_cur));
  if (limit.rlim_cur >= pool.geometry().size) return good(finding);
  return poor("warning", finding + ", too little to register the pool for RDMA",
              "set memlock to unlimited in limits.conf, and LimitMEMLOCK=infinity for the scheduler's daemon");
}

Json check_rdma(const Pool& pool) {
  const VerbsProbe probe = probe_verbs(pool.medium().bytes().first(pool.geometry().size));
  if (probe.nic.empty()) {
    return poor("warning", "no RDMA device is active, so a read from another node waits until that node calls MPI",
                "on one node, nothing; otherwise install rdma-core and bring a port up");
  }
  if (probe.problem.empty()) return good(probe.nic + " can register the pool");
  return poor("warning", fmt::format("{} cannot register the pool: {}", probe.nic, probe.problem),
              "raise the memlock limit, or use devdax or tmpfs");
}

}  // namespace

bool doctor_command(const Arguments& arguments) {
  Json checks{{"open_mpi", check_open_mpi()}, {"mpiexec", check_launcher()}, {"component", check_component()}};
  std::unique_ptr<Pool> pool;
  const auto failure = failure_of([&] {
    pool = std::make_unique<Pool>(PoolOptions{.path = arguments.path, .job = random_word(), .ready = false});
  });
  if (failure) {
    checks["medium"] =
        poor("failure", failure->what(), "set io_pmembb_path to a directory or a device that you may write to");
  } else {
    checks.update({{"medium", check_medium(*pool)},
                   {"lifetime", check_lifetime(*pool)},
                   {"memlock", check_memlock(*pool)},
                   {"rdma", check_rdma(*pool)}});
  }
  const std::string folder = arguments.files.empty() ? "." : arguments.files.front();
  if (const auto trouble = failure_of([&] { checks["files"] = check_file_system(folder); })) {
    checks["files"] = poor("failure", trouble->what(), "name a folder that you may read");
  }

  if (arguments.json) print_json({{"checks", checks}});
  bool healthy = true;
  for (const auto& [name, check] : checks.items()) {
    healthy = healthy && check["result"] != "failure";
    if (arguments.json) continue;
    fmt::print("{:<8}{:<10} {}\n", check["result"].get<std::string>(), name, check["finding"].get<std::string>());
    for (const Json& detail : check.value("details", Json::array()))
      fmt::print("{:<19}- {}\n", "", detail.get<std::string>());
    if (check.contains("remedy")) fmt::print("{:<19}remedy: {}\n", "", check["remedy"].get<std::string>());
  }
  return healthy;
}

}  // namespace pmembb
