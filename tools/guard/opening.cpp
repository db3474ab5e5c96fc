#include "tools/guard/opening.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "tools/guard/command.hpp"
#include "tools/guard/host.hpp"
#include "tools/guard/next.hpp"
#include "tools/guard/path.hpp"
#include "tools/guard/suspicion.hpp"

namespace pmembb::guard {
namespace {

// Set with F_SETSIG on a descriptor that `disarm` has made.
constexpr int kDisarmed = SIGWINCH;

// A descriptor that gives no access, and so can be closed without dropping the program's locks on the file.
class Probe {
 public:
  Probe(int folder, const char* path) : number_(NEXT(openat)(folder, path, O_PATH | O_CLOEXEC)) {}
  Probe(const Probe&) = delete;
  ~Probe() {
    if (number_ >= 0) close(number_);
  }
  int get() const { return number_; }

 private:
  const int number_;
};

enum class Finding { kClear, kMarked, kFailed };

Finding examine(int file) {
  const auto inode = file >= 0 ? regular_inode(file) : std::nullopt;
  if (!inode) return Finding::kClear;
  const GuardHost* host = attached_host;
  if (host != nullptr && host->before_use != nullptr && !host->before_use(file, inode->device, inode->number))
    return Finding::kFailed;
  return may_have_marks(file, *inode) ? Finding::kMarked : Finding::kClear;
}

bool is_whole_after(Finding finding, int file, bool quiet = false) {
  return finding == Finding::kMarked ? ask_command({.word = request::kMakeWhole, .file = file, .quiet = quiet})
                                     : finding == Finding::kClear;
}

// Opens the file of `file` again, and puts the result in its place if `accept` agrees.
template <typename Accept>
bool reopen(int file, int flags, Accept&& accept) {
  const int other = NEXT(open)(link_to(file).c_str(), flags | O_CLOEXEC);
  if (other < 0) return false;
  const bool done = accept(other) && dup3(other, file, (fcntl(file, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0) >= 0;
  close(other);
  return done;
}

// This is how truncate(1) and touch(1) open a file. They must work even if its logs are out of reach.
bool only_sets_size_or_times(int flags) {
  return (flags & (O_ACCMODE | O_NONBLOCK | O_APPEND)) == (O_WRONLY | O_NONBLOCK);
}

// Leaves a descriptor through which every write fails, until a truncation has succeeded.
bool disarm(int file) {
  return reopen(file, O_RDONLY, [](int other) { return fcntl(other, F_SETSIG, kDisarmed) == 0; });
}

int result_of(bool succeeded) {
  if (!succeeded) errno = EIO;
  return succeeded ? 0 : -1;
}

// `cut` makes the system call.
template <typename Cut>
int truncate_with(int file, off_t size, Cut&& cut) {
  const int number = errno;
  const Finding finding = examine(file);
  if (size > 0 && !is_whole_after(finding, file)) return result_of(false);
  if (cut() != 0) return -1;
  if (size == 0 && finding != Finding::kClear && !ask_command({request::kReplace, file})) return result_of(false);
  errno = number;
  return 0;
}

}  // namespace

Opening::Opening(const void* caller, int folder, const char* path, int flags) : flags_(flags) {
  const bool creates = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
  kind_ = is_own_call(caller)                                ? Kind::kOwn
          : creates || (flags & (O_PATH | O_DIRECTORY)) != 0 ? Kind::kHarmless
          : (flags & O_TRUNC) != 0                           ? Kind::kReplacing
                                                             : Kind::kUsing;
  if (kind_ != Kind::kReplacing) return;
  // A drain could write after the truncation, and be gone with its mark before `admit` looks.
  const int number = errno;
  was_marked_ = examine(Probe(folder, path).get()) != Finding::kClear;
  errno = number;
}

bool Opening::admit(int file) const {
  if (kind_ == Kind::kHarmless) return true;
  const int number = errno;
  bool failed = false;
  if (kind_ == Kind::kOwn) {
    fcntl(file, F_SETSIG, GuardHost::kOwnDescriptor);
  } else if (kind_ == Kind::kReplacing) {
    failed = (was_marked_ || examine(file) != Finding::kClear) && !ask_command({request::kReplace, file});
  } else {
    const bool lenient = only_sets_size_or_times(flags_);
    failed = !is_whole_after(examine(file), file, lenient) && !(lenient && disarm(file));
  }
  errno = failed ? EIO : number;
  return !failed;
}

int truncate_file(int file, off_t size) {
  const auto cut = [&](int one) { return truncate_with(one, size, [&] { return NEXT(ftruncate)(one, size); }); };
  if (fcntl(file, F_GETSIG) != kDisarmed) return cut(file);
  return reopen(file, O_WRONLY | O_NONBLOCK, [&](int writable) { return cut(writable) == 0; }) ? 0 : -1;
}

int truncate_path(const char* path, off_t size) {
  const Probe probe(AT_FDCWD, path);
  if (probe.get() < 0) return NEXT(truncate)(path, size);
  // Through the probe, since the name may come to lead to another file than the one whose logs are dropped.
  return truncate_with(probe.get(), size, [&] { return NEXT(truncate)(link_to(probe.get()).c_str(), size); });
}

int make_whole(const char* path) {
  const Probe probe(AT_FDCWD, path);
  return result_of(is_whole_after(examine(probe.get()), probe.get()));
}

bool may_be_incomplete(int folder, const char* path) {
  const int number = errno;
  const Probe probe(folder, path);
  const auto inode = probe.get() >= 0 ? regular_inode(probe.get()) : std::nullopt;
  const bool answer = inode && may_have_marks(probe.get(), *inode);
  errno = number;
  return answer;
}

}  // namespace pmembb::guard
