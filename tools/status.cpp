// pmembb status and pmembb verify: what the pools hold.

#include "fcoll/takeover.hpp"
#include "logstore/drain/node_drain.hpp"
#include "logstore/file/witness.hpp"
#include "logstore/log/membership.hpp"
#include "logstore/parity/survey.hpp"
#include "logstore/pool/cache.hpp"
#include "tools/metrics.hpp"
#include "tools/pools.hpp"

namespace pmembb {
namespace {

// What 'pmembb drain' would make of a log, as far as this node can tell.
std::string_view state_of(const FileLog& log, const BufferedFile* file) {
  if (log.in_use_by_running_job()) return "in use";
  if (file == nullptr) return "file missing or replaced";
  if (log.holds_bursts() && !log.segments().empty()) {
    return log.live() && Witness(log).proves_unchanged(file->real()) ? "ready to drain" : "file changed";
  }
  const Marks marks(file->real());
  const uint64_t modified = file->real().status().modified;
  if (log.segments().empty()) return "empty";
  if (log.is_member() && log.live() && !marks.lead_to(log)) return "left behind by its set";
  if (!marks.lead_to(log) || log.state() == LogState::kSetAside) return "file changed";
  if (marks.logs().size() > 1 || !marks.has(log.address()) || !Roster(log).empty()) return "shared with other nodes";
  const bool explained = explains_time(log.entry(), modified) || marks.explain_time(modified);
  return explained ? "ready to drain" : "file touched or changed";
}

// Null for a log that is no member.
Json redundancy_of(const FileLog& log) {
  if (!log.is_member()) return nullptr;
  const SetEntry set = Membership(log).read();
  Json hosts = Json::array();
  for (const MemberEntry& member : std::span(set.members).first(set.count)) hosts.push_back(member.host.data());
  uint64_t parity_bytes = 0;
  for (const Segment& segment : log.segments()) {
    if (const ParityHeader* header = segment.parity()) parity_bytes += header->fixed.length;
  }
  return {{"losses_covered", set.terms.covered},
          {"set", hosts},
          {"protected_bytes", Membership(log).protected_bytes()},
          {"parity_bytes", parity_bytes}};
}

Json describe(Pool& pool) {
  FileTable table(pool, false);
  Json files = Json::array();
  uint64_t pending = 0;
  uint64_t used = 0;
  for (const FileLog& log : FileLog::all(pool)) {
    std::shared_ptr<BufferedFile> file;
    std::string state;
    const auto failure = failure_of([&] { state = state_of(log, (file = table.add(log, log.path())).get()); });
    if (failure) state = failure->what();
    const uint64_t bytes = log.unwritten_bytes();
    files.push_back({{"path", file ? file->real().path() : log.path()},
                     {"pending_bytes", bytes},
                     {"drain", name_of(log.mode())},
                     {"job_alive", log.in_use_by_running_job()},
                     {"state", state},
                     {"examined", !failure},
                     {"redundancy", redundancy_of(log)}});
    pending += bytes;
    used += log.segments().size() * pool.geometry().segment_size;
  }
  uint64_t cached = 0;
  for (const CachedFile& file : cached_files(pool)) cached += file.bytes;
  return {{"medium", name_of(pool.medium().kind())},
          {"format", kFormatVersion},
          {"ready", pool.state().ready != 0},
          {"job_alive", pool.locks().used_elsewhere()},
          {"capacity_bytes", pool.geometry().size},
          {"used_bytes", used},
          {"pending_bytes", pending},
          {"cached_bytes", cached},
          {"files", files}};
}

Json verify(Pool& pool) {
  Json result{{"files", Json::array()}};
  for (const FileLog& log : FileLog::all(pool)) {
    const DrainLock lock = DrainLock::take(log);
    std::vector<Damage> damage;
    uint64_t damaged_parity = 0;
    for (const Segment& segment : log.segments()) {
      std::ranges::copy(segment.verify(), std::back_inserter(damage));
      damaged_parity += segment.entry().holds_parity() && !parity_is_sound(segment) ? 1 : 0;
    }
    Json& file = result["files"].emplace_back(Json{{"path", log.path()}, {"damage", Json::array()}});
    for (const auto& [extent, exact] : damage) {
      file["damage"].push_back({{"first", extent.first}, {"end", extent.end}, {"exact", exact}});
    }
    if (damaged_parity != 0) {
      file["error"] =
          fmt::format("{} segments of the parity of {} are damaged. The next job that opens it makes new ones",
                      damaged_parity, quote(log.path()));
    }
    if (!damage.empty()) file["error"] = damage_error(log.path(), damage).what();
  }
  if (const auto failure = failure_of([&] { pool.require_sound_tables(); })) result["error"] = failure->what();
  return result;
}

}  // namespace

bool status_command(const Arguments& arguments) {
  const Json pools = for_each_pool(arguments.path, [&] { return describe(*open_existing_pool(arguments.path)); });
  if (arguments.prometheus) {
    fmt::print("{}", metrics_of(pools));
    print_report(pools, false, [](const Json&) {});
    return true;  // One bad pool must not keep the others' figures from the exporter.
  }
  if (pools.empty() && !arguments.json) fmt::print("no pool\n");
  return print_report(pools, arguments.json, [](const Json& pool) {
    fmt::print("{}: {}, {} of {} used, {} pending, {}\n", quote(pool["path"].get<std::string>()),
               pool["medium"].get<std::string>(), format_bytes(pool["used_bytes"]),
               format_bytes(pool["capacity_bytes"]), format_bytes(pool["pending_bytes"]),
               pool["job_alive"] ? "a job is running" : "no job is running");
    if (pool["cached_bytes"] != 0) fmt::print("  {} cached in its free space\n", format_bytes(pool["cached_bytes"]));
    for (const Json& file : pool["files"]) {
      fmt::print("  {}: {} pending, {}, job {}, {}\n", quote(file["path"].get<std::string>()),
                 format_bytes(file["pending_bytes"]), file["drain"].get<std::string>(),
                 file["job_alive"] ? "alive" : "ended", file["state"].get<std::string>());
      if (const Json& set = file["redundancy"]; !set.is_null()) {
        fmt::print("    {} protected against the loss of {} of {} nodes, {} of parity for the others\n",
                   format_bytes(set["protected_bytes"]), set["losses_covered"].get<int>(), set["set"].size(),
                   format_bytes(set["parity_bytes"]));
      }
    }
  });
}

bool verify_command(const Arguments& arguments) {
  const Json pools = for_each_pool(arguments.path, [&] { return verify(*open_existing_pool(arguments.path)); });
  if (pools.empty() && !arguments.json) fmt::print("no pool\n");
  return print_report(pools, arguments.json, [](const Json& pool) {
    fmt::print("{}: {}\n", quote(pool["path"].get<std::string>()), pool.contains("error") ? "damaged" : "tables sound");
    for (const Json& file : pool["files"]) {
      fmt::print("  {}: {}\n", quote(file["path"].get<std::string>()), file.contains("error") ? "damaged" : "sound");
    }
  });
}

}  // namespace pmembb
