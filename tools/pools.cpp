#include "tools/pools.hpp"

#include <sys/stat.h>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/system_call.hpp"
#include "tools/as_user.hpp"

namespace pmembb {
namespace {

// A device is empty, or a job's agent has removed its pool since the listing.
struct NoPool : Error {
  explicit NoPool(const Error& error) : Error(error) {}
};

}  // namespace

std::vector<OwnedPool> find_pools(const std::string& path) {
  std::vector<OwnedPool> pools;
  for (const std::string& pool : PoolFile::find_all(path)) {
    const bool in_directory = pool != path;
    if (in_directory && geteuid() != 0 && PoolFile::user_named_in(pool) != geteuid()) continue;
    struct stat status{};
    if ((in_directory ? lstat : stat)(pool.c_str(), &status) != 0) {
      if (means_absent(errno)) continue;
      throw Error::system("cannot examine", pool);
    }
    // Anybody can make such a name in a shared directory. No job has ever used it, so no data is at risk.
    if (in_directory && (!S_ISREG(status.st_mode) || status.st_uid != PoolFile::user_named_in(pool))) {
      warn_once(fmt::format("{} is passed over: user {} has made it, and it is not that user's pool", quote(pool),
                            status.st_uid));
      continue;
    }
    pools.push_back({pool, status.st_uid});
  }
  return pools;
}

Json for_each_pool(const std::vector<OwnedPool>& pools, const std::function<Json()>& work) {
  const auto work_unless_gone = [&] {
    try {
      return work();
    } catch (const NoPool&) {
      return Json();
    }
  };
  Json results = Json::array();
  for (const auto& [path, owner] : pools) {
    const Json found = result_as(owner, work_unless_gone);
    if (!found.is_object()) continue;
    const Json known{{"path", path}, {"owner", owner}};
    results.push_back(known);
    results.back().update(found);
    results.back().update(known);  // A child's word does not count for these.
  }
  return results;
}

Json for_each_pool(const std::string& path, const std::function<Json()>& work) {
  return for_each_pool(find_pools(path), work);
}

std::unique_ptr<Pool> open_existing_pool(const std::string& path) {
  std::unique_ptr<Pool> pool;
  const auto failure = failure_of(
      [&] { pool = std::make_unique<Pool>(PoolOptions{.path = path, .job = random_word(), .create = false}); });
  if (failure && failure->cause() == Cause::kNoSuchFile) throw NoPool(*failure);
  if (failure) throw Error(*failure);
  return pool;
}

void print_json(const Json& report) { fmt::print("{}\n", report.dump(2, ' ', true, Json::error_handler_t::replace)); }

bool print_report(const Json& pools, bool json, const std::function<void(const Json& pool)>& print_pool) {
  if (json) print_json({{"pools", pools}});
  bool sound = true;
  const auto complain = [&](const Json& item) {
    if (!item.contains("error")) return;
    fflush(stdout);
    warn(item["error"].get<std::string>());
    sound = false;
  };
  for (const Json& pool : pools) {
    if (!json && pool.contains("files")) print_pool(pool);
    for (const Json& file : pool.value("files", Json::array())) complain(file);
    complain(pool);
  }
  return sound;
}

}  // namespace pmembb
