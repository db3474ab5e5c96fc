#include "mpiio/hints.hpp"

#include <absl/strings/match.h>

#include <charconv>

#include "base/error.hpp"

namespace pmembb {
namespace {

constexpr std::array<std::pair<const char*, uint64_t DrainHints::*>, 4> kStandardNumbers{{
    {"striping_unit", &DrainHints::striping_unit},
    {"striping_factor", &DrainHints::striping_factor},
    {"cb_nodes", &DrainHints::cb_nodes},
    {"cb_buffer_size", &DrainHints::cb_buffer_size},
}};
constexpr const char* kFilePermissions = "file_perm";

}  // namespace

std::vector<std::string> Hints::keys() {
  std::vector<std::string> keys{kFileName,       kMedium, kTransport,      kPendingBytes,
                                kProtectedBytes, kStatus, kFilePermissions};
  for (const Setting& setting : setting_table()) keys.push_back(setting.hint());
  for (const auto& [key, field] : kStandardNumbers) keys.emplace_back(key);
  return keys;
}

void Hints::apply(const Entries& entries) {
  for (const auto& [key, value] : entries) apply(key, value);
}

void Hints::apply(const std::string& key, const std::string& value) {
  const auto table = setting_table();
  const auto setting = std::ranges::find(table, key, &Setting::hint);
  if (setting == table.end()) {
    apply_standard(key, trimmed(value));
    warn_if_unknown(key);
  } else if (setting->scope != Setting::Scope::kParameter) {
    setting->assign(key, value, settings_);
    settings_.flush = Flush::kNone;
  } else if (speaks_ && !setting->show(settings_).starts_with(value)) {  // What MPI_File_get_info said may come back.
    warn_once(fmt::format("{} is ignored: it can only be set for the whole job, as {}", key, setting->parameter()));
  }
}

void Hints::warn_if_unknown(const std::string& key) const {
  static const auto& known = *new std::vector(keys());  // Programs call MPI after static objects have gone.
  if (speaks_ && absl::StartsWithIgnoreCase(key, "pmembb_") && std::ranges::find(known, key) == known.end()) {
    warn_once(fmt::format("the hint {} is unknown, and is ignored", quote(key)));
  }
}

void Hints::apply_standard(const std::string& key, std::string_view value) {
  for (const auto& [name, field] : kStandardNumbers) {
    const uint64_t number = key == name ? parse_bytes(value).value_or(0) : 0;
    if (number == 0) continue;
    drain_hints_.*field = number;
    standard_[key] = std::to_string(number);
  }
  if (key != kFilePermissions) return;
  mode_t mode = 0;
  const auto [end, failure] = std::from_chars(value.data(), value.data() + value.size(), mode, 8);
  if (failure != std::errc() || end != value.data() + value.size() || mode > 0777) return;
  file_permissions_ = mode;
  standard_[key] = value;
}

uint64_t Hints::digest() const {
  return settings_.drain_rate << 8 | settings_.cache << 7 | settings_.prefetch << 6 | settings_.redundancy << 4 |
         static_cast<uint64_t>(settings_.drain) << 2 | static_cast<uint64_t>(settings_.consistency) << 1 |
         static_cast<uint64_t>(settings_.enable);
}

std::map<std::string, std::string> Hints::in_force() const {
  std::map<std::string, std::string> values = standard_;
  for (const Setting& setting : setting_table()) {
    if (setting.scope != Setting::Scope::kHint) values[setting.hint()] = setting.show(settings_);
  }
  return values;
}

}  // namespace pmembb
