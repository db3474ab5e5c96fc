#include "logstore/file/lost_file.hpp"

#include <climits>
#include <deque>
#include <filesystem>

#include "base/error.hpp"
#include "base/folder.hpp"
#include "base/system_call.hpp"
#include "base/units.hpp"

namespace pmembb {
namespace {

constexpr uint64_t kMostNames = 50'000;
constexpr uint64_t kLongestSearch = 5 * kSecond;
// A site's own folders, such as /scratch/projects, may lead to the user's through so many levels.
constexpr int kMostClosedLevels = 2;

// Nothing if there is nothing at `path` that this user can see.
std::optional<struct stat> status_at(const std::string& path, int (*examine)(const char*, struct stat*)) {
  struct stat status{};
  if (retrying([&] { return examine(path.c_str(), &status); }) == 0) return status;
  if (!means_absent(errno) && errno != EACCES) throw Error::system("cannot examine", path);
  return std::nullopt;
}

class FileSearch {
 public:
  FileSearch(const FileId& id, const OpenByName& open) : id_(id), open_(open) {}

  Whereabouts run(std::filesystem::path folder) {
    for (std::filesystem::path searched; folder != searched; searched = std::exchange(folder, folder.parent_path())) {
      const auto status = status_at(folder, stat);
      if (!status || status->st_dev != id_.device) break;
      for (waiting_ = {{folder, 0, is_open_to_user(folder, *status)}}; !waiting_.empty(); waiting_.pop_front()) {
        look_into(waiting_.front(), searched);
        if (found_ || gave_up_) return {std::move(found_)};
      }
    }
    return {.deleted = !missed_any_};
  }

 private:
  struct Folder {
    std::filesystem::path path;
    int closed_levels;
    bool open;  // The user could have moved the file there.
  };

  static bool is_open_to_user(const std::string& path, const struct stat& status) {
    if (status.st_uid == geteuid() || faccessat(AT_FDCWD, path.c_str(), W_OK | X_OK, AT_EACCESS) == 0) return true;
    if (errno != EACCES && errno != EROFS && !means_absent(errno)) throw Error::system("cannot examine", path);
    return false;
  }

  void look_into(const Folder& folder, const std::filesystem::path& searched) {
    const auto failure = failure_of([&] {
      for_each_name(folder.path, [&](std::string_view name) {
        if (folder.path / name != searched) look_at(folder, folder.path / name);
        gave_up_ = ++names_ > kMostNames || nanoseconds() > deadline_;
        return !found_ && !gave_up_;
      });
    });
    if (failure && failure->cause() != Cause::kAccess) throw Error(*failure);
    missed_any_ = missed_any_ || (failure && folder.open);
  }

  void look_at(const Folder& parent, const std::filesystem::path& path) {
    const auto status = status_at(path, lstat);
    missed_any_ = missed_any_ || (!status && errno == EACCES && parent.open);
    if (!status || status->st_dev != id_.device) return;
    if (status->st_ino == id_.inode) found_ = open_if_same(path, id_, open_);
    if (!S_ISDIR(status->st_mode)) return;
    if (is_open_to_user(path, *status)) {
      waiting_.push_back({path, 0, true});
    } else if (status->st_uid == 0 && parent.closed_levels < kMostClosedLevels) {
      waiting_.push_back({path, parent.closed_levels + 1, false});
    }
  }

  const FileId id_;
  const OpenByName& open_;
  const uint64_t deadline_ = nanoseconds() + kLongestSearch;
  std::deque<Folder> waiting_;
  std::unique_ptr<RealFile> found_;
  uint64_t names_ = 0;
  bool gave_up_ = false;
  bool missed_any_ = false;
};

}  // namespace

int look_up_handle(const Descriptor& folder, const std::string& handle, uid_t owner, std::string& name) {
  std::string room = handle;
  room.resize(sizeof(file_handle) + MAX_HANDLE_SZ);
  const Descriptor file(
      open_by_handle_at(folder.get(), reinterpret_cast<file_handle*>(room.data()), O_PATH | O_CLOEXEC));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return errno;
  if (status.st_uid != owner) return 0;
  if (status.st_nlink == 0) return ESTALE;
  name.resize(PATH_MAX);
  name.resize(std::max<ssize_t>(readlink(file.link().c_str(), name.data(), name.size()), 0));
  return 0;
}

Whereabouts trace_file(const std::string& path, const FileId& id, const std::string& handle, const OpenByName& open) {
  std::filesystem::path folder = std::filesystem::path(path).parent_path();
  std::optional<struct stat> status;
  while (!(status = status_at(folder, stat)) && errno != EACCES && folder.has_relative_path())
    folder = folder.parent_path();
  // The file system may not be mounted.
  if (!status || status->st_dev != id.device) return {};

  int answer = EPERM;
  std::string name;
  if (const Descriptor inside = handle.empty() ? Descriptor() : Descriptor::open(folder, O_DIRECTORY))
    answer = ask_for_handle ? ask_for_handle(inside, handle, name) : look_up_handle(inside, handle, geteuid(), name);
  if (answer == ESTALE) return {.deleted = true};
  // The kernel knows the name only of a file that this node has looked up lately.
  if (auto file = name.empty() ? nullptr : open_if_same(name, id, open)) return {std::move(file)};
  Whereabouts found = FileSearch(id, open).run(folder);
  found.deleted = found.deleted && answer != 0;
  return found;
}

}  // namespace pmembb
