#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pmembb {

// A glob for the end of a path, or for all of it if it begins with a slash. As in bash, `*`, `?` and `[...]` stay
// within a name, `**` stands for any number of names, `{a,b}` for either, and `~/` for the home folder. One that ends
// with a slash matches everything beneath that folder.
class PathPattern {
 public:
  // Throws if a bracket or a brace is not closed.
  explicit PathPattern(std::string_view text);

  // `path` is absolute. It may match as it is spelt, or with symbolic links resolved.
  bool matches(const std::string& path) const;

 private:
  void add(const std::string& glob);

  std::vector<std::string> globs_;  // Without braces.
};

// With the home folder in place of a leading `~/`.
std::string with_home_folder(std::string_view path);

}  // namespace pmembb
