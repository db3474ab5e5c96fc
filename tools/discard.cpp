// pmembb discard: gives up a file's pending data.

#include <sys/stat.h>

#include "fcoll/rescue.hpp"
#include "tools/as_user.hpp"
#include "tools/pools.hpp"

namespace pmembb {
namespace {

// One name may have stale logs, of earlier files or of earlier contents, beside the one that its file leads to. The
// first discard takes only those. Returns whether it has spared any.
bool keep_only_stale(std::vector<FileLog>& logs, const std::string& path) {
  std::vector<FileLog> stale;
  failure_of([&] {
    const auto real = RealFile::open(path, O_RDONLY);
    const Marks marks = Marks::fresh(*real);
    for (const FileLog& log : logs) {
      if (!log.holds_bursts() && !(log.live() && real->is(log.id()) && marks.lead_to(log))) stale.push_back(log);
    }
    if (marks.empty()) stale.clear();
  });
  if (!stale.empty()) logs = stale;
  return !stale.empty();
}

Json discard(Pool& pool, const std::vector<std::string>& paths) {
  FileTable table(pool, false);
  Json files = Json::array();
  for (const std::string& path : paths) {
    uint64_t cached = 0;
    failure_of([&] { cached = drop_cached(pool, cache_key_of_file(RealFile::open(path, O_RDONLY)->id())); });
    if (cached != 0) files.push_back({{"path", path}, {"bytes_uncached", cached}});
    std::vector<FileLog> logs = FileLog::all(pool);
    std::erase_if(logs, [&](const FileLog& log) { return !is_log_of(log, path); });
    const bool only_stale = keep_only_stale(logs, path);
    for (FileLog& log : logs) {
      Json& result = files.emplace_back(Json{{"path", path}, {"bytes_discarded", 0}});
      if (only_stale) result["only_stale"] = true;
      const DrainLock lock = DrainLock::take(log);
      if (log.in_use_by_running_job()) {
        result["error"] = fmt::format("{} is in use by a running job", quote(path));
        continue;
      }
      result["bytes_discarded"] = log.unwritten_bytes();
      table.discard(log, log.path());
    }
  }
  // With the last log gone, segments of no known file can be of no use to anyone.
  const std::lock_guard lock(pool.file());
  for (const uint32_t index : FileLog::all(pool).empty() ? pool.damaged_segments() : std::vector<uint32_t>()) {
    Segment(pool, index).release();
  }
  pool.medium().fence();
  return {{"files", files}};
}

// Other nodes' logs are never replayed once their marks are gone. Returns where they are, and null for the marks of a
// file that this one is a copy of.
Json remove_marks(const std::string& path) {
  Json places = Json::array();
  std::unique_ptr<RealFile> real;
  if (const auto failure = failure_of([&] { real = RealFile::open_to_drain(path); })) {
    if (failure->cause() != Cause::kNoSuchFile && failure->cause() != Cause::kBadFile) throw Error(*failure);
    return places;
  }
  const Marks marks(*real);
  for (const LogAddress& mark : marks.logs()) places.push_back(marks.location(mark));
  for (const CharterMark& mark : marks.charters()) places.push_back(marks.location(mark));
  if (marks.copied()) places.push_back(nullptr);
  marks.remove_all();
  return places;
}

Json remove_marks_as_owner(const std::string& path) {
  struct stat status{};
  const uid_t owner = stat(path.c_str(), &status) == 0 ? status.st_uid : geteuid();
  const Json places = result_as(owner, [&] { return remove_marks(path); });
  if (places.is_object()) throw Error(Cause::kAccess, "{}", places["error"].get<std::string>());
  return places;
}

}  // namespace

bool discard_command(const Arguments& arguments) {
  Json pools =
      for_each_pool(arguments.path, [&] { return discard(*open_existing_pool(arguments.path), arguments.files); });
  Json elsewhere = Json::array();
  for (const std::string& path : arguments.files) {
    bool found = false;
    bool refused = false;
    for (const Json& pool : pools) {
      for (const Json& file : pool.value("files", Json::array())) {
        found = found || file["path"] == path;
        refused = refused || (file["path"] == path && (file.contains("error") || file.contains("only_stale")));
      }
    }
    const Json places = refused ? Json::array() : remove_marks_as_owner(path);
    if (!places.empty()) {
      elsewhere.push_back({{"path", path}, {"marks_removed", places}});
    } else if (!found) {
      elsewhere.push_back({{"path", path}, {"error", fmt::format("there is no log of {}", quote(path))}});
    }
  }
  if (!elsewhere.empty()) pools.push_back({{"path", nullptr}, {"files", elsewhere}});

  return print_report(pools, arguments.json, [](const Json& pool) {
    for (const Json& file : pool["files"]) {
      const std::string name = quote(file["path"].get<std::string>());
      if (file.contains("error")) continue;
      if (file.contains("bytes_discarded"))
        fmt::print("{}: discarded {}{}\n", name, format_bytes(file["bytes_discarded"]),
                   file.contains("only_stale") ? " of a stale log, and kept the file's present data" : "");
      if (file.contains("bytes_uncached"))
        fmt::print("{}: dropped {} from the cache\n", name, format_bytes(file["bytes_uncached"]));
      for (const Json& place : file.value("marks_removed", Json::array())) {
        if (place.is_null()) {
          fmt::print("{}: accepted the copy as it is\n", name);
          continue;
        }
        fmt::print("{}: gave up the log at {}; discard it there too, to free its space\n", name,
                   quote(place.get<std::string>()));
      }
    }
  });
}

}  // namespace pmembb
