#include "logstore/pool/pool_file.hpp"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <filesystem>
#include <thread>

#include "base/error.hpp"
#include "base/folder.hpp"
#include "base/host.hpp"
#include "base/settings.hpp"
#include "base/system_call.hpp"
#include "logstore/pool/format.hpp"

namespace pmembb {
namespace {

// Nodes may share a directory, so the name has the node in it.
constexpr std::string_view kNamePrefix = "pmembb-";
// Longer than a busy machine keeps a process from running.
constexpr uint64_t kLongestSilence = 3 * kSecond;
// The holder of the pool's lock shows progress by moving a lock along the names from here on.
constexpr uint64_t kProgress = uint64_t{1} << 32;

std::string name_suffix() { return fmt::format("-{}.pool", host_name()); }

struct stat status_of(const std::string& path) {
  struct stat status{};
  if (retrying([&] { return stat(path.c_str(), &status); }) != 0) throw Error::system("cannot use", path);
  return status;
}

// A pool that nobody has asked for takes no more of a limited address space than this.
uint64_t affordable_address_space() { return resource_limit(RLIMIT_AS) / 32; }

// Returns 0 or an errno value. Nothing could be trusted without its locks, and the kernel refuses one only while it is
// short of memory, so this waits for that to pass.
int control_lock(const Descriptor& file, int command, struct flock& lock) {
  for (uint64_t nap = 1000;; nap *= 2) {
    if (TEMP_FAILURE_RETRY(fcntl(file.get(), command, &lock)) == 0) return 0;
    if ((errno == EAGAIN || errno == EACCES) && command == F_OFD_SETLK && lock.l_type == F_WRLCK) return EAGAIN;
    if (nap > 60 * kSecond) return errno;
    std::this_thread::sleep_for(std::chrono::nanoseconds(nap));
  }
}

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
  if (S_ISCHR(status.st_mode) && !in_directory_) {
    others_may_write_ = status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
    return;
  }
  if (!S_ISREG(status.st_mode)) throw Error(Cause::kBadFile, "{} is not a directory or a devdax device", quote(path_));
  if (status.st_uid != geteuid() || status.st_nlink > 1 || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw Error(Cause::kAccess, "{} is not a private file of this user (mode 0600, one link)", quote(path_));
  }
}

std::vector<std::string> PoolFile::find_all(const std::string& path) {
  const std::string place = path.empty() ? kDefaultPoolDirectory : path;
  if (!S_ISDIR(status_of(place).st_mode)) return {place};
  std::vector<std::string> pools;
  for_each_name(place, [&](std::string_view name) {
    const size_t after_user = name.find_first_not_of("0123456789", kNamePrefix.size());
    if (name.starts_with(kNamePrefix) && after_user != std::string::npos && name.substr(after_user) == name_suffix()) {
      pools.push_back(std::filesystem::path(place) / name);
    }
    return true;
  });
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

void PoolFile::require_sole_writer() const {
  if (!others_may_write_) return;
  throw Error(Cause::kAccess, "other users may write to {}; it must belong to one user at a time, with mode 0600",
              quote(path_));
}

bool PoolFile::try_lock() {
  const auto attempt = [&] { return flock(file_.get(), LOCK_EX | LOCK_NB) == 0 ? 1 : errno == EWOULDBLOCK ? 0 : -1; };
  const int locked = retrying(attempt);
  if (locked < 0) throw Error::system("cannot lock", path_);
  return locked != 0;
}

void PoolFile::lock() {
  std::unique_lock thread_lock(threads_);
  std::optional<uint64_t> progress;
  for (uint64_t since = 0; !try_lock();) {
    const uint64_t now = nanoseconds();
    if (since == 0) since = now;
    if (now - since > kLongestSilence) {
      const auto latest = find_held_elsewhere(kProgress, kProgress);
      holder_stalled_ = std::exchange(progress, latest) == latest;
      since = now;
    }
    if (holder_stalled_) {
      throw Error(Cause::kFileInUse, "a process that has stopped holds the lock of the pool {}", quote(path_));
    }
    // Most holders need a few microseconds.
    const uint64_t nap = std::min((now - since) / 8, kSecond / 50);
    nap < 4'000 ? std::this_thread::yield() : std::this_thread::sleep_for(std::chrono::nanoseconds(nap));
  }
  holder_stalled_ = false;
  thread_lock.release();
}

void PoolFile::unlock() {
  if (progress_ != 0) release(kProgress + std::exchange(progress_, 0));
  for (int tries = 100; tries > 0 && flock(file_.get(), LOCK_UN) != 0;) --tries;
  threads_.unlock();
}

void PoolFile::show_progress() {
  set_lock(F_OFD_SETLK, kProgress + progress_ + 1, F_RDLCK);  // Without it, others only give up sooner.
  release(kProgress + progress_++);
}

int PoolFile::set_lock(int command, uint64_t name, short type) {
  struct flock lock = lock_on(name, type);
  return control_lock(file_, command, lock);
}

void PoolFile::share(uint64_t name) {
  if (const int reason = set_lock(F_OFD_SETLK, name, F_RDLCK)) throw Error::system("cannot lock", path_, reason);
}

void PoolFile::own(uint64_t name) {
  // Most holders need less time than it takes to fall asleep and be woken.
  for (int tries = 16; tries > 0; --tries) {
    if (try_own(name)) return;
  }
  if (const int reason = set_lock(F_OFD_SETLKW, name, F_WRLCK)) throw Error::system("cannot lock", path_, reason);
}

bool PoolFile::try_own(uint64_t name) {
  const int reason = set_lock(F_OFD_SETLK, name, F_WRLCK);
  if (reason != 0 && reason != EAGAIN) throw Error::system("cannot lock", path_, reason);
  return reason == 0;
}

void PoolFile::release(uint64_t name) noexcept { set_lock(F_OFD_SETLK, name, F_UNLCK); }

std::optional<uint64_t> PoolFile::find_held_elsewhere(uint64_t first, uint64_t count) const {
  struct flock lock = lock_on(first, F_WRLCK);
  lock.l_len = static_cast<off_t>(count);
  if (const int reason = control_lock(file_, F_OFD_GETLK, lock)) {
    throw Error::system("cannot examine the locks of", path_, reason);
  }
  return lock.l_type == F_UNLCK ? std::nullopt : std::optional(std::max<uint64_t>(lock.l_start, first));
}

}  // namespace pmembb
