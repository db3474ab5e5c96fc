#include "base/settings.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "base/error.hpp"
#include "base/rules.hpp"
#include "base/units.hpp"

namespace pmembb {
namespace {

constexpr std::array kDrainModes{"sync", "background", "manual", "keep"};
constexpr std::array kConsistencies{"strict", "mpi"};
constexpr std::array kFlushes{"none", "start", "wait"};
constexpr std::array kReportFormats{"off", "text", "json"};

std::string lower(std::string_view text) { return absl::AsciiStrToLower({text.data(), text.size()}); }

template <auto kField, const auto& kNames>
bool parse_choice(std::string_view text, Settings& settings) {
  const auto found = std::ranges::find(kNames, lower(text));
  if (found == kNames.end()) return false;
  settings.*kField = static_cast<std::remove_reference_t<decltype(settings.*kField)>>(found - kNames.begin());
  return true;
}

template <auto kField, const auto& kNames>
std::string show_choice(const Settings& settings) {
  return kNames.at(static_cast<size_t>(settings.*kField));
}

template <bool Settings::* kField>
bool parse_switch(std::string_view text, Settings& settings) {
  const std::string word = lower(text);
  const bool on = word == "on" || word == "enable" || word == "enabled";
  const bool off = word == "off" || word == "disable" || word == "disabled";
  if (on || off) settings.*kField = on;
  return on || off || absl::SimpleAtob(word, &(settings.*kField));
}

template <bool Settings::* kField>
std::string show_switch(const Settings& settings) {
  return settings.*kField ? "true" : "false";
}

bool parse_path(std::string_view text, Settings& settings) {
  settings.path = text.empty() ? "" : std::filesystem::absolute(with_home_folder(text)).string();
  while (settings.path.size() > 1 && settings.path.ends_with('/')) settings.path.pop_back();
  return true;
}

bool parse_size(std::string_view text, Settings& settings) {
  const bool automatic = text.empty() || lower(text) == "auto";
  const uint64_t size = automatic ? 0 : parse_bytes(text).value_or(0);
  if (!automatic && size < kSmallestPool) return false;
  settings.size = size;
  return true;
}

bool parse_rate(std::string_view text, Settings& settings) {
  const std::string word = lower(text);
  const auto rate = word.empty() || word == "none" ? 0 : parse_bytes(std::string(absl::StripSuffix(word, "/s")));
  if (rate) settings.drain_rate = *rate;
  return rate.has_value();
}

template <uint32_t Settings::* kField, uint32_t kLeast, uint32_t kMost>
bool parse_number(std::string_view text, Settings& settings) {
  const std::string word = lower(text);
  double number = 0;
  if (word != "none" && word != "off" && !absl::SimpleAtod(word, &number)) return false;
  if (number != std::floor(number) || number < kLeast || number > kMost) return false;
  settings.*kField = static_cast<uint32_t>(number);
  return true;
}

bool parse_report(std::string_view text, Settings& settings) {
  Settings yes_or_no;
  if (!parse_switch<&Settings::enable>(text, yes_or_no)) {
    return parse_choice<&Settings::report, kReportFormats>(text, settings);
  }
  settings.report = yes_or_no.enable ? ReportFormat::kText : ReportFormat::kOff;
  return true;
}

// It throws, so that the message can name the one rule that is wrong.
bool parse_rule_list(std::string_view text, Settings& settings) {
  settings.rules = lower(text) == "none" || parse_rules(text).empty() ? "" : text;
  return true;
}

using enum Setting::Scope;

constexpr std::array<Setting, 14> kTable{{
    {"path", kParameter, "a devdax device, or a directory on fsdax, NVMe or tmpfs",
     "Where the node's pool lives. A pool under a named path outlives the job and is reused. Without a path, the pool "
     "is in /dev/shm, and a clean job removes it",
     parse_path, [](const Settings& s) { return s.path; }},
    {"size", kParameter, "auto, or a size of at least 1M, such as 256M, 2g or 1.5GiB",
     "Pool size per node. With auto, an existing pool keeps its size, and a new one takes the whole device, or a "
     "quarter of the directory's free space and, on tmpfs, of the cgroup's memory",
     parse_size, [](const Settings& s) { return s.size == 0 ? "auto" : std::to_string(s.size); }},
    {"drain", kBoth, "sync, background, manual or keep",
     "When the real file becomes whole: at each sync and close, behind the program, at a flush or MPI_Finalize, or "
     "only at a flush or 'pmembb drain'",
     parse_choice<&Settings::drain, kDrainModes>, show_choice<&Settings::drain, kDrainModes>},
    {"rules", kParameter, "none, or rules such as *.tmp:drain=keep;ckpt.?:drain=background,redundancy=1",
     "Hints by file name, for programs that pass none. The first rule whose pattern matches the end of the file's path "
     "applies",
     parse_rule_list, [](const Settings& s) { return s.rules.empty() ? "none" : s.rules; }},
    {"flush", kHint, "start or wait",
     "A collective command through MPI_File_set_info: start begins a drain, and wait returns when the real file is "
     "whole and synced",
     parse_choice<&Settings::flush, kFlushes>, show_choice<&Settings::flush, kFlushes>},
    {"drain_rate", kBoth, "none, or bytes a second, such as 200M or 1.5GiB/s", "Cap on a node's background drain",
     parse_rate, [](const Settings& s) { return s.drain_rate == 0 ? "none" : std::to_string(s.drain_rate); }},
    {"redundancy", kBoth, "0, 1 or 2",
     "How many lost nodes of a set the data survives that a sync or close has left in the logs",
     parse_number<&Settings::redundancy, 0, 2>, [](const Settings& s) { return std::to_string(s.redundancy); }},
    {"redundancy_set", kParameter, "a number from 2 to 16",
     "The most nodes in a set, whose members hold each other's parity. Larger sets take less space, and are likelier "
     "to lose too many nodes",
     parse_number<&Settings::redundancy_set, 2, 16>,
     [](const Settings& s) { return std::to_string(s.redundancy_set); }},
    {"consistency", kBoth, "strict or mpi",
     "With strict, a read sees every write that has returned. With mpi, it sees other nodes' writes only after "
     "sync-barrier-sync, and saves the check",
     parse_choice<&Settings::consistency, kConsistencies>, show_choice<&Settings::consistency, kConsistencies>},
    {"cache", kBoth, "true or false",
     "With true, what a handle has written stays in the nodes' pools after its drain, for a restart to read, until its "
     "space is needed",
     parse_switch<&Settings::cache>, show_switch<&Settings::cache>},
    {"prefetch", kHint, "true or false",
     "With true at open, the nodes load the file into their pools behind the program",
     parse_switch<&Settings::prefetch>, show_switch<&Settings::prefetch>},
    {"enable", kBoth, "true or false", "With false, the stock component handles the file",
     parse_switch<&Settings::enable>, show_switch<&Settings::enable>},
    {"require_rdma", kParameter, "true or false",
     "With true, a job on several nodes fails with the reason instead of using a software transport",
     parse_switch<&Settings::require_rdma>, show_switch<&Settings::require_rdma>},
    {"report", kParameter, "off, text or json", "A report on each file, printed on stderr by MPI_Finalize",
     parse_report, show_choice<&Settings::report, kReportFormats>},
}};

}  // namespace

void Setting::assign(std::string_view key, std::string_view text, Settings& settings) const {
  // Open MPI leaves a comment on the value in a parameter file. Only a path can contain the sign.
  const std::string_view uncommented = trimmed(text.substr(0, text.find('#')));
  if (!parse(trimmed(text), settings) && (uncommented.empty() || !parse(uncommented, settings))) {
    throw Error(Cause::kBadSetting, "{} is {}, but accepts {}", key, quote(text), accepts).worth_telling();
  }
}

std::span<const Setting> setting_table() { return kTable; }

const Setting& setting_named(std::string_view name) {
  return *std::ranges::find_if(kTable, [&](const Setting& setting) { return setting.name == name; });
}

std::string_view name_of(DrainMode mode) {
  const auto index = static_cast<size_t>(mode);
  return index < kDrainModes.size() ? kDrainModes[index] : "unknown";
}

std::string_view trimmed(std::string_view text) {
  constexpr absl::string_view kNoBreakSpace = "\u00a0";  // Comes with text that is copied from a web page.
  absl::string_view bare(text.data(), text.size());
  do {
    bare = absl::StripAsciiWhitespace(bare);
  } while (absl::ConsumePrefix(&bare, kNoBreakSpace) || absl::ConsumeSuffix(&bare, kNoBreakSpace));
  text = {bare.data(), bare.size()};
  const bool in_quotes =
      text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.find(text[0], 1) == text.size() - 1;
  return in_quotes ? trimmed(text.substr(1, text.size() - 2)) : text;
}

}  // namespace pmembb
