#include "fcoll/report.hpp"

#include <nlohmann/json.hpp>

namespace pmembb {
namespace {

using Json = nlohmann::ordered_json;

// A wait shorter than this is not worth a change of settings.
constexpr uint64_t kNotableWait = kSecond / 10;

// Ranks wait and drain side by side, so the longest time counts. Everything else adds up.
std::map<std::string, Figures> gather(Job& job) {
  job.background().collect_counts();
  std::string mine;
  for (const auto& [path, counters] : job.files().counters_by_path()) {
    Figures figures{};
    for (size_t counter = 0; counter < kCounterCount; ++counter) figures[counter] = (*counters)[counter];
    mine.append(bytes_of(figures)).append(path).push_back('\0');
  }
  const std::string all = job.cluster().world().gather(mine);
  std::map<std::string, Figures> files;
  for (std::string_view rest = all; !rest.empty();) {
    const auto figures = object_from<Figures>(rest);
    const std::string path = rest.data() + sizeof figures;
    rest.remove_prefix(sizeof figures + path.size() + 1);
    Figures& total = files[path];
    for (size_t i = 0; i < kCounterCount; ++i) {
      const bool is_time = i == kNanosecondsBlocked || i == kNanosecondsDraining;
      total[i] = is_time ? std::max(total[i], figures[i]) : total[i] + figures[i];
    }
  }
  return files;
}

std::vector<std::string> advise(Job& job, const std::map<std::string, Figures>& files) {
  const auto total = [&](Counter counter) {
    uint64_t sum = 0;
    for (const auto& [path, figures] : files) sum += figures[counter];
    return sum;
  };
  std::vector<std::string> advice;
  if (total(kPoolFull) != 0) {
    advice.push_back(fmt::format("the pool of {} was full {} times: raise io_pmembb_size",
                                 format_bytes(job.pool().geometry().size), total(kPoolFull)));
  }
  if (total(kNanosecondsBlocked) >= kNotableWait) {
    const bool in_background = job.settings().drain == DrainMode::kBackground;
    advice.push_back(fmt::format("the job waited {:.2f} s for drains: {}", 1e-9 * total(kNanosecondsBlocked),
                                 !in_background ? "io_pmembb_drain=background drains while it computes"
                                 : job.settings().drain_rate != 0
                                     ? "raise io_pmembb_drain_rate"
                                     : "io_pmembb_drain=keep leaves the rest to 'pmembb drain'"));
  }
  return advice;
}

}  // namespace

std::string report(Job& job) {
  if (job.settings().report == ReportFormat::kOff) return "";
  const std::map<std::string, Figures> files = gather(job);
  if (job.cluster().world().rank() != 0) return "";

  const std::vector<std::string> advice = advise(job, files);
  Json listed = Json::array();
  std::string text = files.empty() ? "pmembb: no file went through pmembb\n" : "";
  for (const auto& [path, figures] : files) {
    const double blocked = 1e-9 * figures[kNanosecondsBlocked];
    const auto rate =
        static_cast<uint64_t>(1e9 * figures[kBytesDrained] / std::max<uint64_t>(figures[kNanosecondsDraining], 1));
    Json& file = listed.emplace_back(Json{{"path", path}});
    for (const Counter counter : {kBytesLogged, kBytesDrained, kBytesReadRemotely, kBytesWrittenThrough,
                                  kBytesProtected, kBytesRebuilt, kBytesReadFromCache}) {
      file[kCounterNames[counter].name] = figures[counter];
    }
    file["seconds_blocked"] = blocked;
    file["drain_bytes_per_second"] = rate;
    const std::string parity = figures[kBytesProtected] + figures[kBytesRebuilt] == 0
                                   ? ""
                                   : fmt::format(", protected {}, rebuilt {}", format_bytes(figures[kBytesProtected]),
                                                 format_bytes(figures[kBytesRebuilt]));
    const uint64_t cached = figures[kBytesReadFromCache];
    const std::string cache = cached == 0 ? "" : fmt::format(", read from the cache {}", format_bytes(cached));
    text += fmt::format(
        "pmembb: {}: logged {}, drained {} at {}/s, read remotely {}, written through {}, blocked {:.3f} s{}\n",
        quote(path), format_bytes(figures[kBytesLogged]), format_bytes(figures[kBytesDrained]), format_bytes(rate),
        format_bytes(figures[kBytesReadRemotely]), format_bytes(figures[kBytesWrittenThrough]), blocked,
        parity + cache);
  }
  for (const std::string& line : advice) text += fmt::format("pmembb: {}\n", line);
  if (job.settings().report == ReportFormat::kText) return text;
  const Json whole{{"pmembb_report", {{"files", listed}, {"advice", advice}}}};
  return whole.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace pmembb
