#include "base/path_pattern.hpp"

#include <absl/strings/str_split.h>
#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <span>

#include "base/error.hpp"
#include "base/host.hpp"

namespace pmembb {
namespace {

bool names_match(std::span<const std::string> globs, std::span<const std::string> names) {
  if (globs.empty()) return names.empty();
  if (globs[0] == "**")
    return names_match(globs.subspan(1), names) || (!names.empty() && names_match(globs, names.subspan(1)));
  return !names.empty() && fnmatch(globs[0].c_str(), names[0].c_str(), 0) == 0 &&
         names_match(globs.subspan(1), names.subspan(1));
}

std::vector<std::string> names_along(const std::string& path) {
  return absl::StrSplit(std::filesystem::path(path).lexically_normal().string(), '/', absl::SkipEmpty());
}

// A path that cannot be resolved can still match as it is spelt.
std::string resolved_if_possible(std::string path) {
  failure_of([&] { path = canonical_path(path); });
  return path;
}

}  // namespace

PathPattern::PathPattern(std::string_view text) {
  if (const size_t bracket = text.rfind('[');
      bracket != std::string::npos && text.find(']', bracket) == std::string::npos)
    throw Error(Cause::kBadSetting, "its '[' is not closed");
  add(with_home_folder(text));
}

void PathPattern::add(const std::string& glob) {
  const size_t open = glob.rfind('{');
  if (open == std::string::npos) return globs_.push_back(glob.ends_with('/') ? glob + "*/**" : glob);
  const size_t close = glob.find('}', open);
  if (close == std::string::npos) throw Error(Cause::kBadSetting, "its '{{' is not closed");
  const std::vector<std::string> choices = absl::StrSplit(glob.substr(open + 1, close - open - 1), ',');
  for (const std::string& choice : choices)
    add(fmt::format("{}{}{}", glob.substr(0, open), choice, glob.substr(close + 1)));
}

bool PathPattern::matches(const std::string& path) const {
  const auto any_glob_matches = [&](const std::string& spelling, bool resolve) {
    return std::ranges::any_of(globs_, [&](const std::string& glob) {
      if (glob.starts_with('/'))
        return names_match(names_along(resolve ? resolved_if_possible(glob) : glob), names_along(spelling));
      std::vector<std::string> tail = names_along(glob);
      std::erase(tail, "..");  // Only leading ones are left, and any folder may come before the end of a path.
      tail.insert(tail.begin(), "**");
      return names_match(tail, names_along(spelling));
    });
  };
  // Resolving costs the metadata server a look-up for each name, which a rule such as *.h5 is spared.
  const auto names_a_folder = [](const std::string& glob) { return glob.find('/') != std::string::npos; };
  return any_glob_matches(path, false) ||
         (std::ranges::any_of(globs_, names_a_folder) && any_glob_matches(resolved_if_possible(path), true));
}

std::string with_home_folder(std::string_view path) {
  const char* home = path.starts_with("~/") ? std::getenv("HOME") : nullptr;
  return home != nullptr ? (std::filesystem::path(home) / path.substr(2)).string() : std::string(path);
}

}  // namespace pmembb
