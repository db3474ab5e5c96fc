#pragma once

#include "base/path_pattern.hpp"
#include "base/settings.hpp"

// The setting `rules`: hints by file name.
namespace pmembb {

struct Rule {
  PathPattern pattern;
  std::string hints;  // Such as "drain=keep,cache=true". Never empty.
};

// Throws an error that names the first bad rule, and says what is wrong with it.
std::vector<Rule> parse_rules(std::string_view text);

// The hints of the first rule that matches `path`. Empty if none does.
std::string rule_for(std::string_view rules, const std::string& path);

Settings with_rule(Settings settings, const std::string& hints);

// Whether any of the rules asks for a deferred mode.
bool may_defer(std::string_view rules);

}  // namespace pmembb
