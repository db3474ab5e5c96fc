// The part of RealFile that gets past what a file system's client has cached.

#include <sys/xattr.h>

#include <filesystem>
#include <thread>

#include "base/error.hpp"
#include "base/folder.hpp"
#include "base/system_call.hpp"
#include "base/units.hpp"
#include "logstore/file/real_file.hpp"

namespace pmembb {
namespace {

// How long a FUSE client such as GlusterFS's trusts its caches, even across an open.
constexpr uint64_t kClientCacheLife = kSecond;

// A server dates its folders in timer ticks, which are no longer than this.
constexpr std::chrono::milliseconds kServerTick{10};

}  // namespace

// A client may still know the name of a file that another node has deleted. This call is one that it cannot answer by
// itself, and whose failure makes it look the name up again.
void RealFile::forget_stale_name(const std::string& path) { listxattr(path.c_str(), nullptr, 0); }

// Only this makes GlusterFS look a name up again that still leads to a file, and drop its copy of a small file. In a
// huge folder, both expire first.
void RealFile::list_folder_up_to(const std::string& path) {
  const std::filesystem::path name = path;
  const uint64_t expiry = nanoseconds() + kClientCacheLife;
  const auto go_on = [&](std::string_view other) { return other != name.filename() && nanoseconds() < expiry; };
  const auto failure = failure_of([&] { for_each_name(name.has_parent_path() ? name.parent_path() : ".", go_on); });
  if (failure && failure->cause() != Cause::kAccess) throw Error(*failure);
}

// Makes a client see that the folder of `path` has changed, and doubt the names that it has cached of it. Returns 0 or
// -1.
int RealFile::renew_folder_of(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path() / ".";
  struct statx status{};
  return retrying([&] { return statx(AT_FDCWD, folder.c_str(), AT_STATX_FORCE_SYNC, STATX_MTIME, &status); });
}

// A client that has a file open for writing takes every change to it for its own. The program's POSIX reads would then
// get old pages, which the locks of the stock component drop.
void RealFile::drop_bypassed_pages() const {
  if (file_system_->caches == FileSystem::Caches::kBypassed) posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED);
}

// The listing does not renew the size of a file that this node once wrote. A direct read does, unless the client takes
// the file to be empty. So does a sync, which may be slow. The `chown` of `status` would move an input file's ctime.
void RealFile::renew_size() const {
  constexpr size_t kBlock = 4 * kKiB;
  alignas(kBlock) std::array<std::byte, kBlock> block;
  const Descriptor direct = Descriptor::open(file_.link(), O_RDONLY | O_DIRECT);
  if (direct && pread(direct.get(), block.data(), block.size(), 0) > 0) return;
  const int reason = retrying([&] { return fdatasync(file_.get()); }) == 0 ? 0 : errno;
  if (reason != 0 && reason != EINVAL && reason != EROFS && !deleted_elsewhere(reason)) {
    throw Error::system("cannot examine", path(), reason);
  }
}

void RealFile::revalidate() const {
  if (!file_system_->cached_by_node()) return;
  if (file_system_->caches == FileSystem::Caches::kEndAtClose) {
    // Not `flush`: a failure to write stays with the client, for the next close or sync.
    if (!file_.duplicate()) throw Error::system("cannot drop the cached pages of", path());
  } else {
    list_folder_up_to(path());
    if (!writable()) renew_size();
  }
  status();
  if (const int reason = posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED)) {
    throw Error::system("cannot drop the cached pages of", path(), reason);
  }
}

void RealFile::revalidate_attributes() const {
  if (file_system_->caches != FileSystem::Caches::kAgree) status();
}

// A client that has looked within the same tick would never see that the folder has changed since.
void RealFile::publish_names(const std::string& folder) const {
  if (!file_system_->caches_names) return;
  std::this_thread::sleep_for(kServerTick);
  for (const std::filesystem::path& place :
       {std::filesystem::path(folder), std::filesystem::path(folder).parent_path()}) {
    if (retrying([&] { return utimensat(AT_FDCWD, place.c_str(), nullptr, 0); }) != 0 && errno != EACCES &&
        errno != EPERM) {
      throw Error::system("cannot touch", place.string());
    }
  }
}

void RealFile::revalidate_names() const {
  if (file_system_->caches_names && renew_folder_of(path()) != 0 && !means_absent(errno)) {
    throw Error::system("cannot examine the folder of", path());
  }
}

}  // namespace pmembb
