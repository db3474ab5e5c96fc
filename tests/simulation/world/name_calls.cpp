// The system calls on names and attributes.

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cstring>

#include "base/bytes.hpp"
#include "tests/simulation/world/system_call.hpp"

namespace pmembb::simulation {
namespace {

constexpr std::string_view kLinks = "/proc/self/fd/";

std::shared_ptr<Inode> resolve(const std::string& path) {
  return path.starts_with(kLinks) ? description_of(std::stoi(path.substr(kLinks.size())))->inode : world->find(path);
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  for (const auto& [path, inode] : world->names) {
    if (path.starts_with(folder + "/") && path.rfind('/') == folder.size())
      names.push_back(path.substr(folder.size() + 1));
  }
  return names;
}

int describe(const std::shared_ptr<Inode>& inode, struct stat* status) {
  if (!inode) return fail_with(ENOENT);
  const Inode::Attributes attributes = inode->attributes(scheduler->process().node);
  *status = {};
  status->st_dev = 1;
  status->st_ino = inode->number;
  status->st_nlink = attributes.links;
  status->st_mode = (inode->is_folder ? S_IFDIR : S_IFREG) | S_IRUSR | S_IWUSR;
  status->st_uid = kUser;
  status->st_size = inode->pool_of_node >= 0 ? attributes.size * kMiB : attributes.size;
  return 0;
}

bool has_attributes() { return world->hardware.has_attributes_on(scheduler->process().node); }

}  // namespace

struct Listing {
  std::vector<std::string> names;
  dirent item{};
};

SYSTEM_CALL(int, open, (const char* path, int flags, mode_t /*mode*/)) {
  if (const int error = ask_server("open", {EIO, ESTALE, EMFILE, EINTR})) return fail_with(error);
  std::shared_ptr<Inode> inode = resolve(path);
  const std::string name = path;
  if (!inode && ((flags & O_CREAT) == 0 || !world->find(name.substr(0, name.rfind('/'))))) return fail_with(ENOENT);
  if (inode && (flags & O_EXCL) != 0) return fail_with(EEXIST);
  if (!inode) inode = world->create(name);
  return add_descriptor(std::make_shared<Description>(inode, name, flags, scheduler->process().node));
}

SYSTEM_CALL(int, openat, (int folder, const char* name, int flags, mode_t mode)) {
  if (description_of(folder)->inode->links == 0) return fail_with(ENOENT);
  return simulated_open((description_of(folder)->path + "/" + name).c_str(), flags, mode);
}

SYSTEM_CALL(int, stat, (const char* path, struct stat* status)) {
  if (const int error = world->begin_call("stat", 0, {EIO, ESTALE, ENOMEM})) return fail_with(error);
  return describe(resolve(path), status);
}

SYSTEM_CALL(int, lstat, (const char* path, struct stat* status)) { return simulated_stat(path, status); }
SYSTEM_CALL(int, fstat, (int file, struct stat* status)) { return describe(description_of(file)->inode, status); }

SYSTEM_CALL(int, statx, (int file, const char* /*path*/, int /*flags*/, unsigned /*fields*/, struct statx* status)) {
  if (const int error = ask_server("statx", {EIO, ESTALE, ESTALE, ENOENT})) return fail_with(error);
  if (file == AT_FDCWD) return 0;  // It only renews a folder.
  Inode& inode = *description_of(file)->inode;
  const Inode::Attributes attributes = inode.attributes(scheduler->process().node);
  const auto time = [](uint64_t time) {
    return statx_timestamp{static_cast<int64_t>(time / kSecond), static_cast<uint32_t>(time % kSecond)};
  };
  *status = {.stx_mask = STATX_BTIME,
             .stx_blksize = kPage,
             .stx_nlink = attributes.links,
             .stx_mode = static_cast<uint16_t>(inode.is_folder ? S_IFDIR : S_IFREG),
             .stx_ino = inode.number,
             .stx_size = attributes.size,
             .stx_atime = time(inode.accessed),
             .stx_btime = time(inode.birth),
             .stx_mtime = time(attributes.modified),
             .stx_dev_minor = 1};
  return 0;
}

SYSTEM_CALL(int, fstatfs, (int file, struct statfs* status)) {
  if (const int error = ask_server("fstatfs")) return fail_with(error);
  const Inode& inode = *description_of(file)->inode;
  *status = {.f_type = inode.caches ? FUSE_SUPER_MAGIC : inode.like_lustre ? 0x0bd00bd0 : EXT4_SUPER_MAGIC};
  return 0;
}

SYSTEM_CALL(ssize_t, readlink, (const char* path, char* target, size_t size)) {
  if (!std::string_view(path).starts_with(kLinks)) return fail_with(EINVAL);
  if (const int error = world->begin_call("readlink", 0, {ENOMEM})) return fail_with(error);
  const auto place = std::ranges::find(world->names, resolve(path), [](const auto& name) { return name.second; });
  return static_cast<ssize_t>((place != world->names.end() ? place->first : "/data/file (deleted)").copy(target, size));
}

SYSTEM_CALL(int, access, (const char* path, int /*mode*/)) {
  if (const int error = ask_server("access")) return fail_with(error);
  return world->find(path) ? 0 : fail_with(ENOENT);
}

SYSTEM_CALL(int, faccessat, (int /*folder*/, const char* path, int mode, int /*flags*/)) {
  return simulated_access(path, mode);
}

SYSTEM_CALL(int, unlink, (const char* path)) {
  if (const int error = ask_server("unlink")) return fail_with(error);
  if (!world->find(path)) return fail_with(ENOENT);
  scheduler->trace("unlink {}", path);
  world->remove(path);
  return 0;
}

SYSTEM_CALL(int, unlinkat, (int folder, const char* name, int /*flags*/)) {
  return simulated_unlink((description_of(folder)->path + "/" + name).c_str());
}

// Only within one folder.
SYSTEM_CALL(int, renameat, (int folder, const char* from, int /*same_folder*/, const char* to)) {
  if (const int error = ask_server("renameat")) return fail_with(error);
  const std::string prefix = description_of(folder)->path + "/";
  const auto name = world->names.extract(prefix + from);
  if (!name) return fail_with(ENOENT);
  scheduler->trace("rename to {}", to);
  world->names[prefix + to] = name.mapped();
  return 0;
}

SYSTEM_CALL(int, mkdir, (const char* path, mode_t /*mode*/)) {
  if (const int error = ask_server("mkdir", {EIO, ENOSPC})) return fail_with(error);
  if (world->find(path)) return fail_with(EEXIST);
  world->create(path)->is_folder = true;
  return 0;
}

SYSTEM_CALL(int, rmdir, (const char* path)) {
  ask_server("rmdir", {});
  if (!world->find(path) || !names_in(path).empty()) return fail_with(ENOTEMPTY);
  world->remove(path);
  return 0;
}

SYSTEM_CALL(Listing*, opendir, (const char* path)) {
  errno = ask_server("opendir", {EMFILE, EIO, ENOMEM});
  if (errno == 0 && !world->find(path)) errno = ENOENT;
  return errno != 0 ? nullptr : new Listing{names_in(path)};
}

SYSTEM_CALL(dirent*, readdir, (Listing * listing)) {
  errno = world->begin_call("readdir", 0, {EIO});
  if (errno != 0 || listing->names.empty()) return nullptr;
  listing->item.d_name[listing->names.back().copy(listing->item.d_name, NAME_MAX)] = '\0';
  listing->names.pop_back();
  return &listing->item;
}

SYSTEM_CALL(int, closedir, (Listing * listing)) {
  delete listing;
  return 0;
}

// Only NFS needs the first two, and only root may call the third.
SYSTEM_CALL(int, utimensat, (int /*folder*/, const char* /*path*/, const timespec* /*times*/, int /*flags*/)) {
  return fail_with(ENOSYS);
}
SYSTEM_CALL(int, name_to_handle_at,
            (int /*file*/, const char* /*path*/, file_handle* /*handle*/, int* /*mount*/, int /*flags*/)) {
  return fail_with(ENOSYS);
}

SYSTEM_CALL(int, open_by_handle_at, (int /*folder*/, file_handle* /*handle*/, int /*flags*/)) {
  return fail_with(EPERM);
}

SYSTEM_CALL(int, fchmod, (int /*file*/, mode_t /*mode*/)) { return 0; }

SYSTEM_CALL(int, fchown, (int file, uid_t /*user*/, gid_t /*group*/)) {
  if (const int error = ask_server("fchown")) return fail_with(error);
  description_of(file)->inode->renew_attributes(scheduler->process().node);
  return 0;
}

// Only FS_IOC_GETVERSION is ever asked for.
SYSTEM_CALL(int, ioctl, (int file, unsigned long /*request*/, long* generation)) {
  if (const int error = world->begin_call("ioctl", 0, {EIO})) return fail_with(error);
  *generation = static_cast<long>(description_of(file)->inode->birth % 1000);
  return 0;
}

SYSTEM_CALL(ssize_t, listxattr, (const char* /*path*/, char* /*list*/, size_t /*size*/)) { return 0; }

SYSTEM_CALL(ssize_t, flistxattr, (int file, char* list, size_t size)) {
  if (const int error = ask_server("flistxattr")) return fail_with(error);
  std::string names;
  for (const auto& [name, value] : description_of(file)->inode->extended_attributes) names.append(name).push_back('\0');
  if (!has_attributes()) names.clear();
  return names.size() > size ? fail_with(ERANGE) : static_cast<ssize_t>(names.copy(list, size));
}

SYSTEM_CALL(ssize_t, fgetxattr, (int file, const char* name, char* value, size_t size)) {
  if (const int error = ask_server("fgetxattr")) return fail_with(error);
  const auto& attributes = description_of(file)->inode->extended_attributes;
  if (std::string_view(name) == "lustre.lov") {
    const std::array<uint32_t, 8> layout{
        0x0bd10bd0, 1, 0, 0, 0, 0, kPage, static_cast<uint32_t>(description_of(file)->inode->number % 3 + 1)};
    return static_cast<ssize_t>(bytes_of(layout).copy(value, size));
  }
  if (!has_attributes() || !attributes.contains(name)) return fail_with(has_attributes() ? ENODATA : ENOTSUP);
  return static_cast<ssize_t>(attributes.at(name).copy(value, size));
}

SYSTEM_CALL(int, fsetxattr, (int file, const char* name, const char* value, size_t size, int /*flags*/)) {
  if (const int error = ask_server("fsetxattr", {EIO, ESTALE, ENOSPC})) return fail_with(error);
  if (!has_attributes()) return fail_with(ENOTSUP);
  scheduler->trace("set {}", name);
  description_of(file)->inode->extended_attributes[name] = std::string(value, size);
  return 0;
}

SYSTEM_CALL(int, fremovexattr, (int file, const char* name)) {
  if (const int error = ask_server("fremovexattr")) return fail_with(error);
  if (!has_attributes()) return fail_with(ENOTSUP);
  scheduler->trace("remove {}", name);
  return description_of(file)->inode->extended_attributes.erase(name) != 0 ? 0 : fail_with(ENODATA);
}

}  // namespace pmembb::simulation
