#include "base/folder.hpp"

#include <dirent.h>

#include <memory>

#include "base/error.hpp"
#include "base/system_call.hpp"

namespace pmembb {

void for_each_name(const std::string& folder, const std::function<bool(std::string_view)>& visit) {
  const std::unique_ptr<DIR, decltype([](DIR* held) { closedir(held); })> listing(opendir(folder.c_str()));
  while (listing) {
    errno = 0;
    const dirent* item = readdir(listing.get());
    if (item == nullptr) break;
    if (const std::string_view name = item->d_name; name != "." && name != ".." && !visit(name)) return;
  }
  if (errno != 0 && !means_absent(errno)) throw Error::system("cannot list", folder);
}

}  // namespace pmembb
