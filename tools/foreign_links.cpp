// Keeps a link that one user has made from turning a command of root's against another.

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "base/error.hpp"
#include "tools/commands.hpp"

namespace pmembb {
namespace {

// Follows a path as the kernel would, as far as it exists.
struct PathWalk {
  void follow(const std::filesystem::path& path) {
    for (const std::filesystem::path& name : path) {
      struct stat status{};
      const std::filesystem::path next = (place / name).lexically_normal();
      ended = ended || lstat(next.c_str(), &status) != 0;
      if (ended) return;
      if (!S_ISLNK(status.st_mode)) {
        place = next;
        owner = status.st_uid;
        continue;
      }
      links.emplace(status.st_uid, next);
      ended = --links_left == 0;
      follow(std::filesystem::read_symlink(next));
    }
  }

  std::filesystem::path place;
  uid_t owner = 0;                     // Of that place.
  std::map<uid_t, std::string> links;  // One of each user's.
  int links_left = 64;
  bool ended = false;
};

}  // namespace

void refuse_foreign_links(const std::string& path) {
  if (geteuid() != 0 || path.empty()) return;
  PathWalk walk;
  walk.follow(std::filesystem::absolute(path));
  for (const auto& [user, link] : walk.links) {
    if (user == 0 || user == walk.owner) continue;
    throw Error(Cause::kAccess,
                "{} is a link that user {} has made to {}, which is somebody else's; name that if you mean it",
                quote(link), user, quote(walk.place.string()));
  }
}

}  // namespace pmembb
