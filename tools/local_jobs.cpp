#include "tools/local_jobs.hpp"

#include <filesystem>

#include "base/host.hpp"
#include "tools/guarded_files.hpp"

namespace pmembb {
namespace {

// The setting that leads to a mark's pool on its own node, and probably to that job's pool on this one. Anyone who may
// write to the file may have written the mark, so it is not followed to anything but a pool's folder or a devdax
// device.
std::optional<std::string> pool_path_in(std::string_view location) {
  location = location.substr(0, location.rfind(", and perhaps "));
  const size_t colon = location.find(":/");
  if (colon == std::string_view::npos) return std::nullopt;
  const std::filesystem::path pool = location.substr(colon + 1);
  const std::string name = pool.filename();
  if (pool.parent_path() == "/dev" && name.starts_with("dax")) return pool.string();
  std::error_code unknown;
  if (!name.starts_with("pmembb-") || !std::filesystem::is_directory(pool.parent_path(), unknown)) return std::nullopt;
  return pool.parent_path();
}

std::vector<std::string> pool_paths(const std::string& chosen, const Marks& marks) {
  std::vector<std::string> paths;
  const auto add = [&](const std::optional<std::string>& path) {
    if (path && std::ranges::count(paths, canonical_path(*path)) == 0) paths.push_back(canonical_path(*path));
  };
  if (!chosen.empty()) add(chosen);
  for (const std::string& location : locations_in(marks)) add(pool_path_in(location));
  if (paths.empty()) add(kDefaultPoolDirectory);
  return paths;
}

bool work_as_guest(uint64_t pool, uint64_t job, const std::string& path, const std::function<bool(Job&)>& work) {
  std::optional<AgentSetup> setup = AgentLink::visit(pool, job);
  if (!setup || !Directory::from_bytes(setup->directory).spans_nodes()) return false;
  setup->pool_path = path;  // The job's own may be relative.
  Job guest(*setup);
  // A guest keeps the job alive. If that had ended just before, its logs would be used without their recovery.
  return AgentLink::visit(pool, job) && work(guest);
}

}  // namespace

void for_each_local_job(const std::string& path, const Marks& marks, const std::function<bool(Job&)>& work) {
  for (const std::string& place : pool_paths(path, marks)) {
    std::optional<Job> own;
    const auto failure =
        failure_of([&] { own.emplace(Communicator(), Settings{.path = place}, MpiLibrary{}, "a pool", false); });
    if (failure && failure->cause() != Cause::kNoSuchFile) warn(failure->what());
    if (failure) continue;
    for (const uint64_t job : AgentLink::jobs_with_agents(own->pool().id())) {
      if (own->pool().job_alive(job) && work_as_guest(own->pool().id(), job, place, work)) return;
    }
    if (work(*own)) return;
  }
}

}  // namespace pmembb
