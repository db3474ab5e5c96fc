#include "logstore/file/side_folder.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/folder.hpp"
#include "base/system_call.hpp"
#include "logstore/pool/format.hpp"

namespace pmembb {
namespace {

// A link in its place could lead to anything of this user's.
Descriptor open_folder(const std::string& path) { return Descriptor::open(path, O_DIRECTORY | O_NOFOLLOW); }

// Another node may remove the folder at any moment. An NFS client that has just opened it then fails with ESTALE, and
// learns that it is gone only by opening it again.
constexpr int kTries = 3;

bool remove_from(const std::string& path, const std::string& name) {
  for (int tries = 1;; ++tries) {
    const Descriptor folder = open_folder(path);
    if (folder && unlinkat(folder.get(), name.c_str(), 0) == 0) break;
    if (errno != ESTALE || tries == kTries) return false;
  }
  rmdir(path.c_str());
  return true;
}

}  // namespace

uint32_t tag_of(const FileId& id) { return crc32c(&id, offsetof(FileId, device)); }

std::string SideFolder::path_for(const std::string& file, const FileId& id) {
  return std::filesystem::path(file).replace_filename(fmt::format(".pmembb-{:x}", id.inode));
}

void SideFolder::clear_after(const std::string& path, const FileId& id) {
  const std::string folder = path_for(path, id);
  const std::string tag = fmt::format(".{:x}.", tag_of(id));
  failure_of([&] {
    for_each_name(folder, [&](std::string_view name) {
      if (name.find(tag) != std::string_view::npos) remove_from(folder, std::string(name));
      return true;
    });
  });
}

// Whoever can make the folder can usually replace the file as well. In a sticky folder such as /tmp, that is not so.
bool SideFolder::is_planted() const {
  const auto examine = [](const std::string& path, int (*call)(const char*, struct stat*), struct stat& status) {
    if (retrying([&] { return call(path.c_str(), &status); }) == 0) return true;
    if (!means_absent(errno)) throw Error::system("cannot examine", path);
    return false;
  };
  struct stat folder{};
  if (!examine(path_, lstat, folder)) return false;
  if (!S_ISDIR(folder.st_mode)) return true;
  if (folder.st_uid == geteuid() || folder.st_uid == 0) return false;
  struct stat parent{};
  if (examine(std::filesystem::path(path_).parent_path(), stat, parent) &&
      ((parent.st_mode & S_ISVTX) == 0 || folder.st_uid == parent.st_uid))
    return false;
  struct stat file{};
  if (!examine(file_.path(), stat, file)) return true;
  const bool group_may_write = (file.st_mode & S_IWGRP) != 0 && folder.st_gid == file.st_gid;
  return folder.st_uid != file.st_uid && (file.st_mode & S_IWOTH) == 0 && !group_may_write;
}

std::vector<std::string> SideFolder::names() const {
  std::vector<std::string> names;
  const auto list = [&] {
    names.clear();
    file_.revalidate_names();
    for_each_name(path_, [&](std::string_view name) { return names.emplace_back(name), true; });
  };
  auto failure = failure_of(list);
  for (int tries = 1; failure && tries < kTries; ++tries) failure = failure_of(list);
  if ((failure || !names.empty()) && is_planted()) return {};
  if (failure) throw Error(*failure);
  return names;
}

Descriptor SideFolder::open(const std::string& name) const {
  return Descriptor::open(path_ + "/" + name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
}

Descriptor SideFolder::create(const std::string& name, mode_t mode, Descriptor& folder) const {
  // Another node may remove the folder, with its last name, between these two steps.
  int tries = 0;
  for (bool made = false; (made = mkdir(path_.c_str(), 0777) == 0) || errno == EEXIST;) {
    if (!made && is_planted()) {
      throw Error(Cause::kAccess, "{} is in the way, and its owner may not write {}. Move that file to another folder",
                  quote(path_), quote(file_.path()));
    }
    folder = open_folder(path_);
    constexpr int kFlags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    Descriptor created(folder ? openat(folder.get(), name.c_str(), kFlags, mode) : -1);
    if (created || (errno != ENOENT && (errno != ESTALE || ++tries == kTries))) return created;
  }
  return Descriptor();
}

bool SideFolder::publish(const Descriptor& folder) const {
  if (fsync(folder.get()) != 0 && errno != EINVAL) return false;
  file_.publish_names(path_);
  return true;
}

bool SideFolder::add(const std::string& name, const std::string& text) const {
  Descriptor folder;
  const Descriptor created = create(name, 0666, folder);
  if (!created) return false;
  std::ignore = write(created.get(), text.data(), text.size());
  return publish(folder);
}

void SideFolder::add_whole(const std::string& name, const std::function<void(RealFile&)>& fill) const {
  const std::string draft = "draft." + name;
  remove(draft);
  Descriptor folder;
  Descriptor created = create(draft, S_IRUSR | S_IWUSR, folder);
  if (!created) throw Error::system("cannot create", path_ + "/" + draft);
  RealFile file(std::move(created), path_ + "/" + draft);
  fill(file);
  file.sync();
  if (renameat(folder.get(), draft.c_str(), folder.get(), name.c_str()) != 0 || !publish(folder))
    throw Error::system("cannot create", path_ + "/" + name);
}

bool SideFolder::remove(const std::string& name) const { return remove_from(path_, name); }

}  // namespace pmembb
