#include "logstore/file/real_file.hpp"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <climits>
#include <filesystem>

#include "base/error.hpp"
#include "base/folder.hpp"
#include "base/system_call.hpp"
#include "base/units.hpp"

namespace pmembb {
namespace {

// How long a FUSE client such as GlusterFS's trusts its caches, even across an open.
constexpr uint64_t kClientCacheLife = kSecond;

uint64_t nanoseconds_of(const statx_timestamp& time) { return time.tv_sec * kSecond + time.tv_nsec; }

// One descriptor serves all of a process's handles on a file, and so should read as well as write.
Descriptor open_widely(const std::string& path, int flags, mode_t mode = 0) {
  if ((flags & O_ACCMODE) == O_WRONLY) {
    Descriptor file = Descriptor::open(path, (flags & ~O_ACCMODE) | O_RDWR, mode);
    if (file || errno != EACCES) return file;
  }
  return Descriptor::open(path, flags, mode);
}

}  // namespace

RealFile::RealFile(Descriptor file, std::string path, Writers writers)
    : file_(std::move(file)), path_(std::move(path)), writers_(writers) {
  struct statx status{};
  constexpr unsigned kFields = STATX_TYPE | STATX_NLINK | STATX_INO | STATX_BTIME;
  const int flags = retrying([&] { return fcntl(file_.get(), F_GETFL); });
  access_ = flags & O_ACCMODE;
  if (flags < 0 || retrying([&] { return statx(file_.get(), "", AT_EMPTY_PATH, kFields, &status); }) != 0) {
    throw Error::system("cannot examine", path_);
  }
  if (!S_ISREG(status.stx_mode)) throw Error(Cause::kBadFile, "{} is not a regular file", quote(path_));
  const uint64_t device = makedev(status.stx_dev_major, status.stx_dev_minor);
  file_system_ = FileSystem::of(file_, device, path_);

  // Birth times can be as coarse as a timer tick, so add the generation where there is one.
  long generation = 0;
  const auto ask = [&] { return ioctl(file_.get(), FS_IOC_GETVERSION, &generation); };
  if (!file_system_.close_to_open && retrying(ask) != 0 && errno != ENOTTY && errno != ENOTSUP && errno != EINVAL &&
      errno != ENOSYS) {
    throw Error::system("cannot examine", path_);
  }
  const uint64_t birth = (status.stx_mask & STATX_BTIME) != 0 ? nanoseconds_of(status.stx_btime) : 0;
  opened_nameless_ = status.stx_nlink == 0;
  block_size_ = status.stx_blksize;
  id_ = {status.stx_ino, birth + generation, device};
  if (!path_.starts_with('/') || !file_system_.attributes)
    path_ = this->path();  // Marks beside it need its true folder.
}

std::unique_ptr<RealFile> RealFile::open(const std::string& path, int flags, mode_t mode, Writers writers) {
  // A client may still know the name of a file that another node has deleted. This call is one that it cannot answer
  // by itself, and whose failure makes it look the name up again.
  if (writers == Writers::kSeveralNodes) listxattr(path.c_str(), nullptr, 0);
  Descriptor file = open_widely(path, flags | O_NOCTTY | O_NONBLOCK, mode);
  if (!file) throw Error::system("cannot open", path);
  return std::make_unique<RealFile>(std::move(file), path, writers);
}

std::unique_ptr<RealFile> RealFile::open_to_drain(const std::string& path, Writers writers) {
  return open(path, faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0 ? O_WRONLY : O_RDONLY, 0, writers);
}

std::unique_ptr<RealFile> RealFile::reopen(const Descriptor& file, const std::string& path, Writers writers) {
  const int flags = retrying([&] { return fcntl(file.get(), F_GETFL); });
  Descriptor own;
  const auto open = [&] { return (own = open_widely(file.link(), flags & O_ACCMODE)) ? 0 : -1; };
  if (const int reason = flags < 0 ? errno : with_write_permission(file, open)) {
    throw Error::system("cannot open", path, reason);
  }
  return std::make_unique<RealFile>(std::move(own), path, writers);
}

int RealFile::with_write_permission(const Descriptor& file, const std::function<int()>& call) {
  if (call() == 0) return 0;
  const int reason = errno;
  struct stat status{};
  if (reason != EACCES || fstat(file.get(), &status) != 0) return reason;
  // If the permission is there now, another process has lent it, and will take it back.
  const bool lent = (status.st_mode & S_IWUSR) == 0 && fchmod(file.get(), status.st_mode | S_IWUSR) == 0;
  const int second_reason = call() == 0 ? 0 : errno;
  if (lent) fchmod(file.get(), status.st_mode);
  return second_reason;
}

std::string RealFile::path() const {
  std::array<char, PATH_MAX> text;
  const ssize_t size = retrying([&] { return readlink(file_.link().c_str(), text.data(), text.size()); });
  const std::string_view name(text.data(), std::max<ssize_t>(size, 0));
  return name.empty() || name.ends_with(" (deleted)") ? path_ : std::string(name);
}

RealFile::Status RealFile::status() const {
  // A FUSE client answers even a forced statx from its cache, but takes fresh attributes from a change of nothing.
  const bool renews = writers_ == Writers::kSeveralNodes && file_system_.fuse && writable();
  struct statx status{};
  const auto ask = [&] {
    if (renews && fchown(file_.get(), -1, -1) != 0 && errno != EPERM && errno != ENOSYS && errno != ENOTSUP) return -1;
    return statx(file_.get(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE | STATX_MTIME | STATX_NLINK, &status);
  };
  if (retrying(ask) == 0) return {status.stx_size, nanoseconds_of(status.stx_mtime), status.stx_nlink == 0};
  const int reason = errno;
  if (!deleted_elsewhere(reason)) throw Error::system("cannot examine", path(), reason);
  return {.deleted = true};
}

bool RealFile::deleted_elsewhere(int number) const {
  if ((number != ESTALE && number != ENOENT) || opened_nameless_) return false;
  const std::string name = path();
  listxattr(name.c_str(), nullptr, 0);  // As in `open`.
  struct stat status{};
  return stat(name.c_str(), &status) == 0 ? status.st_ino != id_.inode : means_absent(errno);
}

void RealFile::share_access(const RealFile& other) {
  if (retrying([&] { return dup3(other.file_.get(), file_.get(), O_CLOEXEC); }) < 0) {
    throw Error::system("cannot open", path());
  }
  access_ = other.access_.load();
}

void RealFile::make_writable() {
  if (writable()) return;
  Descriptor file = open_widely(file_.link(), O_WRONLY);
  if (!file) throw Error::system("cannot write", path());
  share_access(RealFile(std::move(file), path_));
}

uint64_t RealFile::read(FileOffset offset, std::byte* target, uint64_t size) const {
  uint64_t done = 0;
  while (done < size) {
    const ssize_t got = TEMP_FAILURE_RETRY(pread(file_.get(), target + done, size - done, offset + done));
    if (got < 0) throw Error::system("cannot read", path());
    if (got == 0) break;
    done += got;
  }
  return done;
}

void RealFile::write(FileOffset offset, std::span<iovec> parts) {
  while (!parts.empty()) {
    const int count = static_cast<int>(std::min<size_t>(parts.size(), IOV_MAX));
    // The plain call is quicker for a small write.
    const ssize_t written =
        TEMP_FAILURE_RETRY(count == 1 ? pwrite(file_.get(), parts[0].iov_base, parts[0].iov_len, offset)
                                      : pwritev(file_.get(), parts.data(), count, offset));
    if (written <= 0) throw Error::system("cannot write", path(), written == 0 ? EIO : errno);
    offset += written;
    size_t rest = written;
    for (; !parts.empty() && rest >= parts[0].iov_len; parts = parts.subspan(1)) rest -= parts[0].iov_len;
    if (rest != 0) parts[0] = {static_cast<char*>(parts[0].iov_base) + rest, parts[0].iov_len - rest};
  }
}

void RealFile::write(FileOffset offset, const std::byte* data, uint64_t size) {
  iovec part{const_cast<std::byte*>(data), size};
  write(offset, {&part, 1});
}

void RealFile::expect(const Extent& extent) {
  // One allocation is cheaper than a delayed one for each page. If it fails, the write says why.
  if (file_system_.extent_based && extent.size() >= 256 * kKiB)
    fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, extent.first, extent.size());
}

void RealFile::truncate(FileOffset size) {
  if (TEMP_FAILURE_RETRY(ftruncate(file_.get(), size)) != 0) throw Error::system("cannot resize", path());
}

bool RealFile::allocate(const Extent& extent) {
  if (TEMP_FAILURE_RETRY(fallocate(file_.get(), 0, extent.first, extent.size())) == 0) return true;
  if (errno == EOPNOTSUPP) return false;
  throw Error::system("cannot allocate space for", path());
}

void RealFile::flush() {
  if (!file_system_.close_to_open) return;
  Descriptor copy = file_.duplicate();
  if (!copy) return sync();  // Slower, but it needs no descriptor. Bytes left in the cache would land on later writes.
  if (close(copy.release()) != 0 && errno != EINTR) throw Error::system("cannot write", path());
}

void RealFile::sync() {
  if (TEMP_FAILURE_RETRY(fsync(file_.get())) != 0) throw Error::system("cannot sync", path());
}

// The listing does not renew the size of a file that this node once wrote. A direct read does, unless the client takes
// the file to be empty. So does a sync, which may be slow. The `chown` of `status` would move an input file's ctime.
void RealFile::renew_attributes() const {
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
  if (!file_system_.close_to_open) return;
  if (file_system_.fuse) {
    // Only listing the folder makes GlusterFS drop its copy of a small file. In a huge one, the copy expires first.
    const std::filesystem::path name = path();
    const uint64_t expiry = nanoseconds() + kClientCacheLife;
    const auto go_on = [&](std::string_view other) { return other != name.filename() && nanoseconds() < expiry; };
    const auto failure = failure_of([&] { for_each_name(name.parent_path(), go_on); });
    if (failure && failure->cause() != Cause::kAccess) throw Error(*failure);
    if (!writable()) renew_attributes();
  }
  status();
  if (const int reason = posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED)) {
    throw Error::system("cannot drop the cached pages of", path(), reason);
  }
}

}  // namespace pmembb
