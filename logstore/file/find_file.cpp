#include "logstore/file/find_file.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "base/folder.hpp"
#include "base/system_call.hpp"

namespace pmembb {

std::unique_ptr<RealFile> open_if_same(const std::string& path, const FileId& id, const OpenByName& open) {
  struct stat status{};
  if (retrying([&] { return stat(path.c_str(), &status); }) != 0) {
    if (means_absent(errno) || errno == ELOOP) return nullptr;
    throw Error::system("cannot examine", path);
  }
  if (status.st_ino != id.inode || !S_ISREG(status.st_mode)) return nullptr;
  auto real = open(path);
  return real->is(id) ? std::move(real) : nullptr;
}

std::unique_ptr<RealFile> find_file(const std::string& path, const FileId& id, const OpenByName& open) {
  auto real = open_if_same(path, id, open);
  const auto folder = std::filesystem::path(path).parent_path();
  const auto look_at = [&](std::string_view name) {
    // Another name may be a link to a place that this user cannot see.
    const auto failure = failure_of([&] { real = open_if_same(folder / name, id, open); });
    if (failure && failure->cause() != Cause::kAccess) throw Error(*failure);
    return !real;
  };
  if (!real) for_each_name(folder, look_at);
  return real;
}

}  // namespace pmembb
