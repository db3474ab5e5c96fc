// pmembb gc: frees logs that can never be applied, and idle pools.

#include <sys/stat.h>

#include "fcoll/dead_logs.hpp"
#include "tools/pools.hpp"

namespace pmembb {
namespace {

// When the pool was made, or last took data. Its modification time would not do: stores to a mapping need not change
// that, and 'pmembb status' may.
uint64_t last_use(const Pool& pool) {
  struct statx status{};
  const bool has_birth =
      pool.file().in_directory() && statx(pool.file().descriptor().get(), "", AT_EMPTY_PATH, STATX_BTIME, &status) == 0;
  uint64_t latest = has_birth ? status.stx_btime.tv_sec * kSecond : 0;
  // A generation is read from a clock that starts at the time of day, and outlasts its segment.
  for (uint32_t index = 0; index < pool.geometry().segment_count; ++index)
    latest = std::max<uint64_t>(latest, pool.segment(index).generation);
  return latest;
}

Json collect(Pool& pool, const Collection& order) {
  const bool old = !order.older_than || last_use(pool) + *order.older_than <= nanoseconds(CLOCK_REALTIME);
  FileTable table(pool, false);
  Json files = Json::array();
  for (const auto& [path, bytes, reason] : free_dead_logs(table, order))
    files.push_back({{"path", path}, {"bytes_freed", bytes}, {"reason", reason}});
  const auto would_be_idle = [&] {
    return !pool.locks().used_elsewhere() && FileLog::all(pool).size() == files.size() &&
           pool.damaged_segments().empty();
  };
  const bool freed = old && (order.dry_run ? would_be_idle() : pool.free_if_idle());
  return {{"capacity_bytes", pool.geometry().size}, {"pool_freed", freed}, {"files", files}};
}

}  // namespace

bool gc_command(const Arguments& arguments) {
  const Collection order{arguments.dry_run, parse_duration(arguments.older_than.value_or(""))};
  if (arguments.older_than && !order.older_than) {
    throw Error(Cause::kBadArgument,
                "--older-than is {}, but accepts a number with a unit, such as 90s, 30m, 12h or 7d",
                quote(*arguments.older_than));
  }
  const Json pools = for_each_pool(arguments.path, [&] { return collect(*open_existing_pool(arguments.path), order); });

  const char* verb = arguments.dry_run ? "would free" : "freed";
  bool any = false;
  const bool sound = print_report(pools, arguments.json, [&](const Json& pool) {
    for (const Json& file : pool["files"]) {
      fmt::print("{}: {} a log of {}: {}\n", quote(file["path"].get<std::string>()), verb,
                 format_bytes(file["bytes_freed"]), file["reason"].get<std::string>());
    }
    if (pool["pool_freed"]) {
      fmt::print("{}: {} an idle pool of {}\n", quote(pool["path"].get<std::string>()), verb,
                 format_bytes(pool["capacity_bytes"]));
    }
    any = any || pool["pool_freed"] || !pool["files"].empty();
  });
  if (!any && !arguments.json) fmt::print("nothing to free\n");
  return sound;
}

}  // namespace pmembb
