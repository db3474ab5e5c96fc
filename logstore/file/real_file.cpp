#include "logstore/file/real_file.hpp"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <climits>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/system_call.hpp"
#include "base/units.hpp"

namespace pmembb {
namespace {

using Caches = FileSystem::Caches;

uint64_t nanoseconds_of(const statx_timestamp& time) { return time.tv_sec * kSecond + time.tv_nsec; }

// One descriptor serves all of a process's handles on a file, and so should read as well as write.
Descriptor open_widely(const std::string& path, int flags, mode_t mode = 0) {
  if ((flags & O_ACCMODE) == O_WRONLY) {
    Descriptor file = Descriptor::open(path, (flags & ~O_ACCMODE) | O_RDWR, mode);
    if (file || errno != EACCES) return file;
  }
  return Descriptor::open(path, flags, mode);
}

std::unique_ptr<RealFile> open_as_cached(const std::string& path, int flags, mode_t mode, RealFile::Writers writers) {
  Descriptor file = open_widely(path, flags | O_NOCTTY | O_NONBLOCK, mode);
  if (!file) throw Error::system("cannot open", path);
  return std::make_unique<RealFile>(std::move(file), path, writers);
}

// Empty if the kernel has no handles for this file system.
std::string handle_of(const Descriptor& file, const std::string& path) {
  std::string room(sizeof(file_handle) + MAX_HANDLE_SZ, '\0');
  auto* handle = reinterpret_cast<file_handle*>(room.data());
  handle->handle_bytes = MAX_HANDLE_SZ;
  int mount = 0;
  if (retrying([&] { return name_to_handle_at(file.get(), "", handle, &mount, AT_EMPTY_PATH); }) == 0) return room;
  if (errno != ENOTSUP && errno != ENOSYS && errno != EPERM) throw Error::system("cannot examine", path);
  return "";
}

// The server's handle for a file has its generation in it. 0 if there is none.
uint64_t digest_of_handle(const Descriptor& file, const std::string& path) {
  const std::string handle = handle_of(file, path);
  return handle.empty() ? 0 : crc32c(handle.data(), handle.size());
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
  opened_nameless_ = status.stx_nlink == 0;
  block_size_ = status.stx_blksize;
  identify(status);
  if (file_system_->caches == Caches::kBypassed &&
      retrying([&] { return fcntl(file_.get(), F_SETFL, flags | O_DIRECT); }) != 0) {
    throw Error::system("cannot bypass the cache of", path_);
  }
  path_ = this->path();  // Marks beside it need its true folder.
}

void RealFile::identify(const struct statx& status) {
  using enum FileSystem::Identity;
  const uint64_t device = makedev(status.stx_dev_major, status.stx_dev_minor);
  file_system_ = &FileSystem::of(file_, device, path_);
  const FileSystem::Identity identity = file_system_->identity;

  // Birth times can be as coarse as a timer tick, so add the generation where there is one.
  long generation = 0;
  const auto ask = [&] { return ioctl(file_.get(), FS_IOC_GETVERSION, &generation); };
  if (identity != kBirth && identity != kHandle && retrying(ask) != 0 && errno != ENOTTY && errno != ENOTSUP &&
      errno != EINVAL && errno != ENOSYS) {
    throw Error::system("cannot examine", path_);
  }
  former_birth_ = ((status.stx_mask & STATX_BTIME) != 0 ? nanoseconds_of(status.stx_btime) : 0) + generation;
  id_ = {status.stx_ino, former_birth_, device};
  if (identity == kHandle) id_.birth = digest_of_handle(file_, path_);
  if (identity == kNumbersAreUnique) id_.birth = 0;
}

std::string RealFile::handle() const { return handle_of(file_, path_); }

bool RealFile::keeps_attributes() const {
  if (!file_system_->uniform_attributes) return false;
  static std::mutex mutex;
  static auto& known = *new std::map<uint64_t, bool>;  // By device. The drain's thread may outlive static objects.
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(id_.device); found != known.end()) return found->second;
  const bool keeps = fgetxattr(file_.get(), "user.pmembb", nullptr, 0) >= 0 || errno == ENODATA;
  if (keeps || errno == ENOTSUP) known[id_.device] = keeps;
  return keeps;
}

std::unique_ptr<RealFile> RealFile::open(const std::string& path, int flags, mode_t mode, Writers writers) {
  if (writers == Writers::kSeveralNodes) renew_folder_of(path), forget_stale_name(path);
  return open_as_cached(path, flags, mode, writers);
}

std::unique_ptr<RealFile> RealFile::open_like(const std::string& path, int flags, Writers writers,
                                              uint64_t fingerprint) {
  if (writers == Writers::kSeveralNodes) {
    std::unique_ptr<RealFile> file;
    failure_of([&] { file = open_as_cached(path, flags, 0, writers); });
    if (file && file->id().fingerprint() == fingerprint) return file;
    // The name may still lead to a file that another node has renamed.
    if (file && file->file_system().caches == Caches::kExpire) list_folder_up_to(path);
  }
  return open(path, flags, 0, writers);
}

std::unique_ptr<RealFile> RealFile::open_to_drain(const std::string& path, Writers writers) {
  return open(path, faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0 ? O_WRONLY : O_RDONLY, 0, writers);
}

std::unique_ptr<RealFile> RealFile::reopen(const Descriptor& file, const std::string& path, Writers writers,
                                           std::optional<int> access) {
  const int flags = access ? *access : retrying([&] { return fcntl(file.get(), F_GETFL); });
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

// Empty if it cannot be read.
std::string RealFile::linked_name() const {
  std::array<char, PATH_MAX> text;
  const ssize_t size = retrying([&] { return readlink(file_.link().c_str(), text.data(), text.size()); });
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

bool RealFile::renamed_for_deletion(std::string_view name) const {
  const char* prefix = file_system_->deleted_prefix;
  const auto has_prefix = [&](std::string_view path) { return path.substr(path.rfind('/') + 1).starts_with(prefix); };
  constexpr size_t kDigits = 24;  // Of the inode number and of a counter.
  return prefix != nullptr && has_prefix(name) && name.size() - name.rfind('/') - 1 == strlen(prefix) + kDigits;
}

std::string RealFile::path() const {
  const std::string name = linked_name();
  return name.empty() || name.ends_with(" (deleted)") || renamed_for_deletion(name) ? path_ : name;
}

bool RealFile::is_in_folder_of(const std::string& other) const {
  return std::filesystem::path(path()).parent_path() == std::filesystem::path(other).parent_path();
}

RealFile::Status RealFile::status() const {
  // Such a client answers even a forced statx from its cache, but takes fresh attributes from a change of nothing.
  const bool renews = writers_ == Writers::kSeveralNodes && file_system_->caches == Caches::kExpire && writable();
  struct statx status{};
  const auto ask = [&] {
    if (renews && fchown(file_.get(), -1, -1) != 0 && errno != EPERM && errno != ENOSYS && errno != ENOTSUP) return -1;
    constexpr unsigned kFields = STATX_SIZE | STATX_ATIME | STATX_MTIME | STATX_NLINK;
    return statx(file_.get(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, kFields, &status);
  };
  if (retrying(ask) == 0) {
    const bool renamed = file_system_->deleted_prefix != nullptr && renamed_for_deletion(linked_name());
    const uint64_t modified = nanoseconds_of(status.stx_mtime);
    return {.size = status.stx_size,
            .modified = modified,
            .deleted = status.stx_nlink <= (renamed ? 1 : 0),
            .touched = nanoseconds_of(status.stx_atime) == modified};
  }
  const int reason = errno;
  if (!deleted_elsewhere(reason)) throw Error::system("cannot examine", path(), reason);
  return {.deleted = true, .vanished = true};
}

RealFile::Version RealFile::version() const {
  // A client whose caches expire trusts its pages for as long as its attributes.
  const int flags = AT_EMPTY_PATH | (file_system_->caches == Caches::kExpire ? 0 : AT_STATX_FORCE_SYNC);
  struct statx status{};
  if (retrying([&] { return statx(file_.get(), "", flags, STATX_SIZE | STATX_MTIME | STATX_CTIME, &status); }) != 0)
    throw Error::system("cannot examine", path());
  return {status.stx_size, nanoseconds_of(status.stx_mtime), nanoseconds_of(status.stx_ctime)};
}

bool RealFile::deleted_elsewhere(int number) const {
  if ((number != ESTALE && number != ENOENT) || opened_nameless_) return false;
  const std::string name = path();
  forget_stale_name(name);
  struct stat status{};
  if (stat(name.c_str(), &status) != 0) return means_absent(errno);
  if (status.st_ino != id_.inode || file_system_->identity != FileSystem::Identity::kHandle)
    return status.st_ino != id_.inode;
  const Descriptor successor = Descriptor::open(name, O_PATH);
  return successor && digest_of_handle(successor, name) != id_.birth;
}

void RealFile::share_access(const RealFile& other) {
  if (retrying([&] { return dup3(other.file_.get(), file_.get(), O_CLOEXEC); }) < 0) {
    throw Error::system("cannot open", path());
  }
  access_ = other.access_.load();
}

void RealFile::make_writable(bool despite_mode) {
  if (writable()) return;
  if (despite_mode) return share_access(*reopen(file_, path_, writers_, O_WRONLY));
  Descriptor file = open_widely(file_.link(), O_WRONLY);
  if (!file) throw Error::system("cannot write", path());
  share_access(RealFile(std::move(file), path_));
}

uint64_t RealFile::read(FileOffset offset, std::byte* target, uint64_t size) const {
  drop_bypassed_pages();
  uint64_t done = 0;
  for (bool end_is_sure = !file_system_->stale_end; done < size;) {
    const ssize_t got = TEMP_FAILURE_RETRY(pread(file_.get(), target + done, size - done, offset + done));
    if (got < 0) throw Error::system("cannot read", path());
    if (got == 0 && (std::exchange(end_is_sure, true) || status().size <= offset + done)) break;
    done += got;
  }
  return done;
}

FileOffset RealFile::next_data(FileOffset offset) const {
  const off_t found = lseek(file_.get(), static_cast<off_t>(offset), SEEK_DATA);
  return found >= 0 ? found : errno == ENXIO ? kEndOfLog : offset;
}

void RealFile::write(FileOffset offset, std::span<iovec> parts) {
  while (!parts.empty()) {
    const int count = static_cast<int>(std::min<size_t>(parts.size(), IOV_MAX));
    // The plain call is quicker for a small write.
    const ssize_t written =
        TEMP_FAILURE_RETRY(count == 1 ? pwrite(file_.get(), parts[0].iov_base, parts[0].iov_len, offset)
                                      : pwritev(file_.get(), parts.data(), count, offset));
    if (written <= 0) return fail_unless_deleted("cannot write", written == 0 ? EIO : errno);
    offset += written;
    size_t rest = written;
    for (; !parts.empty() && rest >= parts[0].iov_len; parts = parts.subspan(1)) rest -= parts[0].iov_len;
    if (rest != 0) parts[0] = {static_cast<char*>(parts[0].iov_base) + rest, parts[0].iov_len - rest};
  }
  drop_bypassed_pages();
}

// Bytes for a file that is gone are as well off as they would be on a local disk.
void RealFile::fail_unless_deleted(std::string_view action, int reason) const {
  if (file_system_->caches != Caches::kBypassed || !deleted_elsewhere(reason))
    throw Error::system(action, path(), reason);
}

void RealFile::write(FileOffset offset, const std::byte* data, uint64_t size) {
  iovec part{const_cast<std::byte*>(data), size};
  write(offset, {&part, 1});
}

void RealFile::expect(const Extent& extent) {
  // One allocation is cheaper than a delayed one for each page. If it fails, the write says why.
  if (file_system_->gains_from_allocating && extent.size() >= 256 * kKiB)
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
  // Any process's close may have taken the news of a failure, but the kernel keeps it for each open file too.
  const auto ask = [&] { return sync_file_range(file_.get(), 0, 1, SYNC_FILE_RANGE_WAIT_BEFORE); };
  if (file_system_->late_errors && TEMP_FAILURE_RETRY(ask()) != 0 && errno != ENOSYS)
    throw Error::system("cannot write", path());
  if (!file_system_->cached_by_node() && !file_system_->late_errors) return;
  Descriptor copy = file_.duplicate();
  if (!copy) return sync();  // Slower, but it needs no descriptor. Bytes left in the cache would land on later writes.
  if (close(copy.release()) != 0 && errno != EINTR) throw Error::system("cannot write", path());
}

void RealFile::sync() {
  if (TEMP_FAILURE_RETRY(fsync(file_.get())) != 0) fail_unless_deleted("cannot sync", errno);
}

}  // namespace pmembb
