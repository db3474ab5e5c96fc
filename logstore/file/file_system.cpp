#include "logstore/file/file_system.hpp"

#include <absl/strings/match.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/system_call.hpp"

namespace pmembb {
namespace {

constexpr uint32_t kZfsMagic = 0x2fc12fc1;
constexpr std::array<uint32_t, 8> kLocalTypes{
    EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
    OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC,     RAMFS_MAGIC,       kZfsMagic};

// All FUSE file systems have one magic number, and 9p caches or not by an option. The mount table tells them apart.
bool is_coherent_mount(dev_t device) {
  const std::optional<Mount> mount = mount_of(device);
  const auto has = [&](const char* option) { return absl::StrContains(mount->options, option); };
  return mount && (mount->type == "fuse.glusterfs" ||
                   (mount->type == "9p" && std::ranges::none_of(std::array{"cache", "loose", "mmap"}, has)));
}

}  // namespace

FileSystem FileSystem::of(const Descriptor& file, uint64_t device, const std::string& path) {
  static std::mutex mutex;
  static auto& known = *new std::map<uint64_t, FileSystem>;  // The drain's thread may outlive static objects.
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(device); found != known.end()) return found->second;
  struct statfs status{};
  if (retrying([&] { return fstatfs(file.get(), &status); }) != 0) throw Error::system("cannot examine", path);
  const auto type = static_cast<uint32_t>(status.f_type);
  FileSystem facts{.fuse = type == FUSE_SUPER_MAGIC};
  facts.close_to_open = facts.fuse || type == NFS_SUPER_MAGIC || type == V9FS_MAGIC || type == CIFS_SUPER_MAGIC ||
                        type == SMB2_SUPER_MAGIC;
  facts.extent_based = type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC;
  facts.attributes = fgetxattr(file.get(), "user.pmembb", nullptr, 0) >= 0 || errno == ENODATA;
  if (facts.attributes || errno == ENOTSUP) known[device] = facts;  // Otherwise marks are looked for in both places.
  return facts;
}

bool is_coherent_between_nodes(const std::string& path) {
  // A file that does not exist yet will be made in its folder, or where a link of its name points.
  std::filesystem::path place = path;
  struct stat status{};
  if (stat(place.c_str(), &status) != 0) {
    if (!means_absent(errno) && errno != EACCES && errno != ENAMETOOLONG && errno != ELOOP) return false;
    std::array<char, PATH_MAX> target;
    for (int links = 0; links < 40; ++links) {
      const ssize_t size = readlink(place.c_str(), target.data(), target.size());
      if (size < 0) break;
      place = place.parent_path() / std::string_view(target.data(), size);
    }
    place = place.parent_path() / ".";
    // Without a folder the open fails, whoever tries it.
    if (stat(place.c_str(), &status) != 0) return means_absent(errno) || errno == EACCES;
  }
  static std::mutex mutex;
  static auto& known = *new std::map<dev_t, bool>;
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(status.st_dev); found != known.end()) return found->second;
  struct statfs file_system{};
  if (statfs(place.c_str(), &file_system) != 0) return false;
  const auto type = static_cast<uint32_t>(file_system.f_type);
  const bool local = std::ranges::find(kLocalTypes, type) != kLocalTypes.end();
  return known[status.st_dev] = local || is_coherent_mount(status.st_dev);
}

}  // namespace pmembb
