#include "logstore/file/file_system.hpp"

#include <absl/strings/match.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/newer_linux.hpp"
#include "base/system_call.hpp"
#include "base/units.hpp"

namespace pmembb {
namespace {

using Caches = FileSystem::Caches;
using Identity = FileSystem::Identity;

constexpr uint32_t kFuseMagic = 0x65735546;

constexpr FileSystem coherent(const char* name, const char* source) {
  return {.name = name,
          .caches = Caches::kAgree,
          .partial_pages_safe = true,
          .late_errors = false,
          .uniform_attributes = true,
          .time_resolution = 0,
          .source = source};
}

constexpr FileSystem local(const char* name, bool gains_from_allocating = false) {
  FileSystem facts = coherent(name, "one kernel keeps its only cache");
  facts.coherent_mappings = true;
  facts.lasting_handles = true;
  facts.remote = false;
  facts.gains_from_allocating = gains_from_allocating;
  return facts;
}

// A mapping of overlayfs stays with the lower file after a copy-up, and one of tmpfs fills the holes that are read.
constexpr FileSystem unmapped(FileSystem facts) {
  facts.coherent_mappings = false;
  return facts;
}

constexpr FileSystem ceph(Identity identity) {
  FileSystem facts = coherent("CephFS", "Ceph's manual: 'Differences from POSIX' and 'File layouts'");
  facts.identity = identity;
  facts.stale_end = true;  // Seen with the client of Linux 7.2, while another has the file open for writing.
  return facts;
}

// Linux 6.1, fs/nfs. Whole pages: nfs_can_extend_write. Names: nfs_check_verifier. Renaming: nfs_sillyrename.
// Handles: nfs_encode_fh. Attributes came with version 4.2 (RFC 8276), and clients choose their version.
constexpr FileSystem kNfs{.name = "NFS",
                          .caches = Caches::kBypassed,
                          .late_errors = false,
                          .time_resolution = 0,
                          .identity = Identity::kHandle,
                          .caches_names = true,
                          .deleted_prefix = ".nfs",
                          .source = "nfs(5), and the source of Linux's client"};

// Lustre 2.17, lustre/llite. Locks keep pages and attributes coherent. Errors: ll_flush. Attributes: the client's mount
// option, in xattr_type_filter. Times: ll_update_inode. Inode numbers: cl_fid_build_ino. Layout: ll_getxattr_lov.
// Mappings: vvp_io_fault_start takes the same locks, and losing one unmaps its pages. Handles: ll_iget_for_nfs.
constexpr FileSystem kLustre{.name = "Lustre",
                             .caches = Caches::kAgree,
                             .partial_pages_safe = true,
                             .time_resolution = kSecond,
                             .identity = Identity::kNumbersAreUnique,
                             .locks_by_target = true,
                             .coherent_mappings = true,
                             .lasting_handles = true,
                             .source = "the source of Lustre's client"};

// BeeGFS 8.3, client_module. Buffers: FhgfsOpsHelper_writeCached and __FhgfsOps_flush. Attributes: each client's
// sysXAttrsEnabled. Times: s_time_gran. Forced statx: FhgfsOps_getattr.
constexpr FileSystem kBeeGfs{.name = "BeeGFS",
                             .partial_pages_safe = true,
                             .late_errors = false,
                             .time_resolution = kSecond,
                             .source = "the source of BeeGFS's client"};

// Its translators write-behind, md-cache and quick-read, with their default settings.
constexpr FileSystem kGluster{.name = "GlusterFS",
                              .caches = Caches::kExpire,
                              .partial_pages_safe = true,
                              .late_errors = false,
                              .uniform_attributes = true,
                              .time_resolution = 0,
                              .identity = Identity::kBirth,
                              .source = "tests with GlusterFS 10"};

// Linux's Documentation/filesystems/9p.rst.
constexpr FileSystem kUncached9p{.name = "9p",
                                 .partial_pages_safe = true,
                                 .late_errors = false,
                                 .uniform_attributes = true,
                                 .time_resolution = 0,
                                 .identity = Identity::kBirth,
                                 .source = "Linux's documentation; it is mounted without a cache"};

constexpr FileSystem kUnknownServer{.identity = Identity::kBirth};

struct Row {
  uint32_t magic;
  FileSystem facts;
  // All FUSE file systems have one magic number, and 9p caches or not by an option. The mount table tells them apart.
  bool (*fits)(const Mount&) = nullptr;
};

bool is_uncached(const Mount& mount) {
  const auto has = [&](const char* option) { return absl::StrContains(mount.options, option); };
  return std::ranges::none_of(std::array{"cache", "loose", "mmap"}, has);
}

constexpr std::array kRows{
    Row{EXT4_SUPER_MAGIC, local("ext4", true)},
    Row{XFS_SUPER_MAGIC, local("XFS", true)},
    Row{BTRFS_SUPER_MAGIC, local("Btrfs")},
    Row{F2FS_SUPER_MAGIC, local("F2FS")},
    Row{OVERLAYFS_SUPER_MAGIC, unmapped(local("overlayfs"))},
    Row{TMPFS_MAGIC, unmapped(local("tmpfs"))},
    Row{RAMFS_MAGIC, unmapped(local("ramfs"))},
    Row{0x2fc12fc1, local("ZFS")},
    Row{NFS_SUPER_MAGIC, kNfs},
    Row{0x0bd00bd0, kLustre},
    Row{0x19830326, kBeeGfs},
    Row{0x47504653,
        coherent("GPFS", "IBM's manual: 'File consistency', and its exceptions to the Open Group's standards")},
    Row{0x00c36400, ceph(Identity::kBirthAndGeneration)},
    Row{kFuseMagic, ceph(Identity::kBirth), [](const Mount& mount) { return mount.type == "fuse.ceph-fuse"; }},
    Row{kFuseMagic, kGluster, [](const Mount& mount) { return mount.type == "fuse.glusterfs"; }},
    Row{kFuseMagic, kUnknownServer},
    Row{V9FS_MAGIC, kUncached9p, is_uncached},
    Row{V9FS_MAGIC, kUnknownServer},
    Row{0xff534d42, kUnknownServer},  // Two kinds of SMB.
    Row{0xfe534d42, kUnknownServer},
};

const FileSystem& look_up(uint32_t magic, uint64_t device) {
  static constexpr FileSystem kUnknown;
  std::optional<Mount> mount;
  for (const Row& row : kRows) {
    if (row.magic != magic) continue;
    if (row.fits != nullptr && !mount) mount = mount_of(device);
    if (row.fits == nullptr || (mount && row.fits(*mount))) return row.facts;
  }
  return kUnknown;
}

}  // namespace

const FileSystem& FileSystem::of(const Descriptor& file, uint64_t device, const std::string& path) {
  static std::mutex mutex;
  static auto& known = *new std::map<uint64_t, const FileSystem*>;  // The drain's thread may outlive static objects.
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(device); found != known.end()) return *found->second;
  struct statfs status{};
  if (retrying([&] { return fstatfs(file.get(), &status); }) != 0) throw Error::system("cannot examine", path);
  return *(known[device] = &look_up(static_cast<uint32_t>(status.f_type), device));
}

}  // namespace pmembb
