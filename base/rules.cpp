#include "base/rules.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <filesystem>

#include "base/error.hpp"

namespace pmembb {
namespace {

// `flush` is a command, and means nothing at an open.
bool suits_a_rule(const Setting& setting) {
  return setting.scope != Setting::Scope::kParameter && std::string_view(setting.name) != "flush";
}

const Setting& setting_in_rule(std::string_view key) {
  const std::string name = absl::AsciiStrToLower(std::string(key));
  std::vector<std::string> known;
  for (const Setting& setting : setting_table()) {
    if (!suits_a_rule(setting)) continue;
    if (name == setting.name || name == setting.hint() || name == setting.parameter()) return setting;
    known.emplace_back(setting.name);
  }
  throw Error(Cause::kBadSetting, "{} is none of {}; a semicolon ends a rule", quote(key), absl::StrJoin(known, ", "));
}

// Open MPI leaves a comment on the value in a parameter file.
std::string_view without_comment(std::string_view line) {
  for (size_t sign = line.find('#'); sign != std::string::npos; sign = line.find('#', sign + 1)) {
    if (sign == 0 || absl::ascii_isspace(line[sign - 1])) return line.substr(0, sign);
  }
  return line;
}

Rule parse_rule(std::string_view text) {
  // A pattern may hold colons and equals signs too.
  const size_t equals = text.find('=', text.find(':'));
  const size_t colon = equals != std::string::npos ? text.rfind(':', equals) : 0;
  const std::string_view pattern = trimmed(text.substr(0, colon));
  if (pattern.empty()) throw Error(Cause::kBadSetting, "it is not of the form PATTERN:NAME=VALUE");
  Rule rule{PathPattern(pattern), std::string(trimmed(text.substr(colon + 1)))};
  with_rule({}, rule.hints);
  return rule;
}

}  // namespace

std::vector<Rule> parse_rules(std::string_view text) {
  std::vector<Rule> rules;
  for (const absl::string_view line : absl::StrSplit(std::string(text), '\n')) {
    const std::vector<std::string> items =
        absl::StrSplit(std::string(trimmed(without_comment({line.data(), line.size()}))), ';');
    for (const std::string& item : items) {
      const std::string_view rule = trimmed(item);
      if (rule.empty()) continue;
      if (const auto failure = failure_of([&] { rules.push_back(parse_rule(rule)); })) {
        throw Error(Cause::kBadSetting, "io_pmembb_rules has the bad rule {}: {}", quote(rule), failure->what())
            .worth_telling();
      }
    }
  }
  return rules;
}

std::string rule_for(std::string_view rules, const std::string& path) {
  for (const Rule& rule : path.empty() ? std::vector<Rule>() : parse_rules(rules)) {
    if (rule.pattern.matches(std::filesystem::absolute(path))) return rule.hints;
  }
  return "";
}

Settings with_rule(Settings settings, const std::string& hints) {
  for (const absl::string_view hint : absl::StrSplit(hints, ',', absl::SkipWhitespace())) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(hint, absl::MaxSplits('=', 1));
    const Setting& setting = setting_in_rule(trimmed(parts.first));
    if (trimmed(parts.second).empty()) throw Error(Cause::kBadSetting, "{} has no value", setting.name);
    setting.assign(setting.name, parts.second, settings);
  }
  return settings;
}

bool may_defer(std::string_view rules) {
  return std::ranges::any_of(parse_rules(rules),
                             [](const Rule& rule) { return with_rule({}, rule.hints).drain != DrainMode::kSync; });
}

}  // namespace pmembb
