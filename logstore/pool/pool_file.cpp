#include "logstore/pool/pool_file.hpp"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/settings.hpp"
#include "logstore/pool/format.hpp"

namespace pmembb {
namespace {

// Nodes may share a directory, so the name has the node in it.
constexpr std::string_view kNamePrefix = "pmembb-";
std::string name_suffix() { return fmt::format("-{}.pool", host_name()); }

struct stat status_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw Error::system("cannot use", path);
  return status;
}

// A pool that nobody has asked for takes no more of a limited address space than this.
uint64_t affordable_address_space() { return resource_limit(RLIMIT_AS) / 32; }

struct flock lock_on(uint64_t name, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(name), .l_len = 1};
}

}  // namespace

PoolFile::PoolFile(const std::string& path, bool create)
    : path_(path.empty() ? kDefaultPoolDirectory : path), in_directory_(S_ISDIR(status_of(path_).st_mode)) {
  if (in_directory_) path_ += fmt::format("/{}{}{}", kNamePrefix, geteuid(), name_suffix());
  const int flags = in_directory_ ? O_NOFOLLOW | (create ? O_CREAT : 0) : 0;
  file_ = Descriptor::open(path_, O_RDWR | O_NONBLOCK | O_NOCTTY | flags, S_IRUSR | S_IWUSR);
  if (!file_) throw Error::system("cannot open", path_);

  const struct stat status = status_of(file_.link());
  if (S_ISCHR(status.st_mode) && !in_directory_) return;
  if (!S_ISREG(status.st_mode)) throw Error(Cause::kBadFile, "{} is not a directory or a devdax device", quote(path_));
  if (status.st_uid != geteuid() || status.st_nlink > 1 || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw Error(Cause::kAccess, "{} is not a private file of this user (mode 0600, one link)", quote(path_));
  }
}

std::vector<std::string> PoolFile::find_all(const std::string& path) {
  const std::string place = path.empty() ? kDefaultPoolDirectory : path;
  if (!S_ISDIR(status_of(place).st_mode)) return {place};
  std::vector<std::string> pools;
  for (const auto& item : std::filesystem::directory_iterator(place)) {
    const std::string name = item.path().filename();
    const size_t after_user = name.find_first_not_of("0123456789", kNamePrefix.size());
    if (name.starts_with(kNamePrefix) && after_user != std::string::npos && name.substr(after_user) == name_suffix()) {
      pools.push_back(item.path());
    }
  }
  std::ranges::sort(pools);
  return pools;
}

uid_t PoolFile::user_named_in(const std::string& pool) {
  return std::strtoul(std::filesystem::path(pool).filename().c_str() + kNamePrefix.size(), nullptr, 10);
}

bool PoolFile::removed() const { return status_of(file_.link()).st_nlink == 0; }

bool PoolFile::empty() const { return in_directory_ && status_of(file_.link()).st_size == 0; }

void PoolFile::reset(uint64_t size) {
  if (size > resource_limit(RLIMIT_FSIZE)) throw Error::system("cannot create", path_, EFBIG);  // Rather than SIGXFSZ.
  if (ftruncate(file_.get(), 0) != 0 || pwrite(file_.get(), &kUnfinishedMagic, sizeof(Magic), 0) != sizeof(Magic) ||
      ftruncate(file_.get(), static_cast<off_t>(size)) != 0) {
    throw Error::system("cannot create", path_);
  }
}

uint64_t PoolFile::default_size() const {
  struct statfs file_system{};
  if (fstatfs(file_.get(), &file_system) != 0) throw Error::system("cannot examine", path_);
  uint64_t available = file_system.f_bavail * file_system.f_bsize;
  if (file_system.f_type == TMPFS_MAGIC) available = std::min(available, memory_limit());
  const uint64_t size = std::min({available / 4, resource_limit(RLIMIT_FSIZE), affordable_address_space()});
  return std::max(kSmallestPool, round_down(size, kHugePage));
}

void PoolFile::require_affordable() const {
  if (const uint64_t size = status_of(file_.link()).st_size; size > affordable_address_space()) {
    throw Error(Cause::kNoMemory, "the pool {} has {}, too much for the limit on this job's address space",
                quote(path_), format_bytes(size));
  }
}

void PoolFile::lock() {
  std::unique_lock thread_lock(threads_);
  if (TEMP_FAILURE_RETRY(flock(file_.get(), LOCK_EX)) != 0) throw Error::system("cannot lock", path_);
  thread_lock.release();
}

void PoolFile::unlock() {
  flock(file_.get(), LOCK_UN);
  threads_.unlock();
}

bool PoolFile::set_lock(uint64_t name, short type) {
  struct flock lock = lock_on(name, type);
  if (fcntl(file_.get(), F_OFD_SETLK, &lock) == 0) return true;
  if (errno == EAGAIN || errno == EACCES || type == F_UNLCK) return false;
  throw Error::system("cannot lock", path_);
}

void PoolFile::share(uint64_t name) { set_lock(name, F_RDLCK); }
bool PoolFile::try_own(uint64_t name) { return set_lock(name, F_WRLCK); }
void PoolFile::release(uint64_t name) { set_lock(name, F_UNLCK); }

bool PoolFile::held_elsewhere(uint64_t name) const {
  struct flock lock = lock_on(name, F_WRLCK);
  return fcntl(file_.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

}  // namespace pmembb
