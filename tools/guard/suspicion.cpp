#include "tools/guard/suspicion.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/newer_linux.hpp"
#include "base/system_call.hpp"
#include "tools/guard/next.hpp"
#include "tools/guard/path.hpp"

namespace pmembb::guard {
namespace {

// Where a file system's files can have marks, as docs/format.md lays down.
enum class Places : uint64_t { kUnknown, kNone, kAttributes, kAttributesAndFolder };

constexpr std::array<uint32_t, 6> kWithoutFiles{PROC_SUPER_MAGIC,    SYSFS_MAGIC,   CGROUP_SUPER_MAGIC,
                                                CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, TRACEFS_MAGIC};
// Only those that FileSystem::uniform_attributes is true of may be here. Leaving one out merely costs time.
constexpr uint32_t kZfs = 0x2fc12fc1, kGpfs = 0x47504653, kCeph = 0x00c36400, kFuse = 0x65735546;
constexpr std::array<uint32_t, 9> kUniform{EXT4_SUPER_MAGIC,
                                           XFS_SUPER_MAGIC,
                                           BTRFS_SUPER_MAGIC,
                                           F2FS_SUPER_MAGIC,
                                           OVERLAYFS_SUPER_MAGIC,
                                           TMPFS_MAGIC,
                                           kZfs,
                                           kGpfs,
                                           kCeph};

Places look_up_places(int file) {
  struct statfs status{};
  if (fstatfs(file, &status) != 0) return Places::kUnknown;
  const auto magic = static_cast<uint32_t>(status.f_type);
  if (std::ranges::count(kWithoutFiles, magic) != 0) return Places::kNone;
  const auto has = [&](const char* name) { return getxattr(link_to(file).c_str(), name, nullptr, 0) >= 0; };
  if (magic == kFuse ? !has("glusterfs.gfid.string") : std::ranges::count(kUniform, magic) == 0)
    return Places::kAttributesAndFolder;
  if (has("user.pmembb") || errno == ENODATA) return Places::kAttributes;
  return errno == ENOTSUP ? Places::kAttributesAndFolder : Places::kUnknown;
}

Places places_on(uint64_t device, int file) {
  // Each word has a device and its answer, and orders nothing.
  static constinit std::array<std::atomic<uint64_t>, 61> known{};
  std::atomic<uint64_t>& word = known[device % known.size()];
  if (const uint64_t kept = word.load(std::memory_order_relaxed); kept >> 2 == device && (kept & 3) != 0)
    return Places{kept & 3};
  const Places places = look_up_places(file);
  word.store(device << 2 | static_cast<uint64_t>(places), std::memory_order_relaxed);
  return places;
}

// Nothing if the names do not fit in `room`.
std::optional<bool> lists_marks(int file, std::span<char> room) {
  ssize_t size = NEXT(flistxattr)(file, room.data(), room.size());
  if (size < 0 && errno == EBADF) size = NEXT(listxattr)(link_to(file).c_str(), room.data(), room.size());
  if (size < 0) return errno == ERANGE ? std::nullopt : std::optional(errno != ENOTSUP);
  return remove_marks_from(room.first(size)) != static_cast<size_t>(size);
}

bool may_have_attributes(int file) {
  std::array<char, 512> usual;
  if (const auto answer = lists_marks(file, usual)) return *answer;
  void* room = mmap(nullptr, XATTR_LIST_MAX, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return true;
  const bool answer = lists_marks(file, {static_cast<char*>(room), XATTR_LIST_MAX}).value_or(true);
  munmap(room, XATTR_LIST_MAX);
  return answer;
}

// Out of line, to spare the other opens its stack.
[[gnu::noinline]] bool may_have_folder(int file, uint64_t inode) {
  std::array<char, PATH_MAX> name;
  const ssize_t size = readlink(link_to(file).c_str(), name.data(), name.size());
  if (size < 0) return true;
  Path folder;
  (folder << folder_of({name.data(), static_cast<size_t>(size)}) << ".pmembb-").append(inode, 16);
  struct stat status{};
  return lstat(folder.c_str(), &status) == 0 || !means_absent(errno);
}

}  // namespace

std::optional<Inode> regular_inode(int file) {
  struct statx status;
  if (statx(file, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) != 0)
    return errno == EBADF ? std::nullopt : std::optional(Inode{});
  if (!S_ISREG(status.stx_mode)) return std::nullopt;
  return Inode{makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino, true};
}

bool may_have_marks(int file, const Inode& inode) {
  if (!inode.known) return true;
  const Places places = places_on(inode.device, file);
  if (places == Places::kNone) return false;
  return may_have_attributes(file) || (places != Places::kAttributes && may_have_folder(file, inode.number));
}

size_t remove_marks_from(std::span<char> names) {
  size_t kept = 0;
  for (std::span<char> rest = names; !rest.empty();) {
    const std::string_view name(rest.data(), std::min(strnlen(rest.data(), rest.size()) + 1, rest.size()));
    rest = rest.subspan(name.size());
    if (name.starts_with("user.pmembb.")) continue;
    std::memmove(&names[kept], name.data(), name.size());
    kept += name.size();
  }
  return kept;
}

}  // namespace pmembb::guard
