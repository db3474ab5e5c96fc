#include "tools/metrics.hpp"

#include <absl/strings/str_replace.h>

#include <map>

#include "base/error.hpp"

namespace pmembb {
namespace {

// Values by labels. The exporter refuses a whole file that has the same labels twice, so those are added up.
using Samples = std::map<std::string, uint64_t>;

struct PoolGauge {
  const char* key;  // In the report.
  const char* name;
  const char* help;
};

constexpr std::array<PoolGauge, 5> kPoolGauges{{
    {"capacity_bytes", "pool_capacity_bytes", "The size of the pool."},
    {"used_bytes", "pool_used_bytes", "The space that the pool's logs take."},
    {"pending_bytes", "pool_pending_bytes", "Data in the pool that is not yet in the real files."},
    {"cached_bytes", "pool_cached_bytes", "Copies of real files in the pool's free space."},
    {"job_alive", "pool_in_use", "1 while a job or a command uses the pool."},
}};

// A name that is not plain text is spelt as in the other reports, so that it stays distinct and drives no terminal.
std::string label(std::string_view name, const std::string& text) {
  const std::string quoted = quote(text);
  const Json shown = quoted.starts_with('$') ? quoted : text;
  // The exporter also refuses sequences that only look like UTF-8.
  const std::string valid = Json::parse(shown.dump(-1, ' ', false, Json::error_handler_t::replace));
  return fmt::format("{}=\"{}\"", name, absl::StrReplaceAll(valid, {{"\\", "\\\\"}, {"\"", "\\\""}}));
}

std::string gauge(std::string_view name, std::string_view help, const Samples& samples) {
  std::string text = fmt::format("# HELP pmembb_{0} {1}\n# TYPE pmembb_{0} gauge\n", name, help);
  for (const auto& [labels, value] : samples) text += fmt::format("pmembb_{}{{{}}} {}\n", name, labels, value);
  return text;
}

}  // namespace

std::string metrics_of(const Json& pools) {
  Samples readable;
  std::array<Samples, kPoolGauges.size()> figures;
  Samples files;
  for (const Json& pool : pools) {
    const std::string labels = fmt::format("{},uid=\"{}\"", label("pool", pool["path"]), pool["owner"].get<uid_t>());
    readable[labels] = pool.contains("error") ? 0 : 1;
    if (pool.contains("error")) continue;
    for (size_t i = 0; i < figures.size(); ++i) {
      const Json& value = pool.at(kPoolGauges[i].key);
      figures[i][labels] = value.is_boolean() ? static_cast<uint64_t>(value.get<bool>()) : value.get<uint64_t>();
    }
    for (const Json& file : pool["files"]) {
      const std::string state = file["examined"] ? file["state"].get<std::string>() : "cannot be examined";
      files[fmt::format("{},{},{},{}", labels, label("file", file["path"]), label("drain", file["drain"]),
                        label("state", state))] += file["pending_bytes"].get<uint64_t>();
    }
  }
  std::string text = gauge("pool_readable", "0 if the pool is damaged or cannot be opened.", readable);
  for (size_t i = 0; i < figures.size(); ++i) text += gauge(kPoolGauges[i].name, kPoolGauges[i].help, figures[i]);
  return text + gauge("file_pending_bytes", "Data in a file's logs on this node that is not yet in the file.", files);
}

}  // namespace pmembb
