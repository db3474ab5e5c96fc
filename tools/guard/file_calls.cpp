// The C library's functions that open, truncate or describe a file.

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "base/newer_linux.hpp"
#include "tools/guard/host.hpp"
#include "tools/guard/next.hpp"
#include "tools/guard/opening.hpp"
#include "tools/guard/path.hpp"
#include "tools/guard/suspicion.hpp"

namespace pmembb::guard {
namespace {

template <typename Call>
int open_with(const void* caller, int folder, const char* path, int flags, Call&& call) {
  const Opening opening(caller, folder, path, flags);
  const int file = static_cast<int>(call());
  if (file < 0 || opening.admit(file)) return file;
  close(file);
  errno = EIO;
  return -1;
}

bool takes_mode(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

// `give_up` closes the stream.
template <typename Call, typename GiveUp>
FILE* open_stream(const void* caller, const char* path, const char* mode, Call&& call, GiveUp&& give_up) {
  const Opening opening(caller, AT_FDCWD, path, mode[0] == 'w' ? O_TRUNC : 0);
  FILE* stream = call();
  if (stream == nullptr) return nullptr;
  if (!opening.admit(fileno(stream))) {
    give_up(stream);
    errno = EIO;
    return nullptr;
  }
  // The stream has gone to where the file ended before its drain.
  if (const int number = errno; mode[0] == 'a' && std::strchr(mode, '+') == nullptr) {
    fseek(stream, 0, SEEK_END);
    errno = number;
  }
  return stream;
}

// tar does not open a file that looks empty, as one does whose job was killed before its first sync. It asks for the
// size again once it has opened the file.
template <typename Status>
int never_empty(const void* caller, int folder, const char* path, Status* status, int result) {
  if (result != 0 || status->st_size != 0 || !S_ISREG(status->st_mode) || is_own_call(caller)) return result;
  if (may_be_incomplete(folder, path)) status->st_size = 1;
  return 0;
}

// A copy that had the marks would pass for one of an incomplete file, and rsync lists them before it opens the file.
// The size that a caller is told to provide includes them.
ssize_t without_marks(const void* caller, char* names, size_t room, ssize_t size) {
  if (size <= 0 || room == 0 || is_own_call(caller)) return size;
  return static_cast<ssize_t>(remove_marks_from({names, static_cast<size_t>(size)}));
}

}  // namespace
}  // namespace pmembb::guard

using namespace pmembb::guard;

#define MODE_AFTER(flags)                                           \
  va_list rest;                                                     \
  va_start(rest, flags);                                            \
  const mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0; \
  va_end(rest)

#if __GLIBC_PREREQ(2, 33)
#define DEFINE_FSTATAT(bits)                                                                            \
  int fstatat##bits(int folder, const char* path, struct stat##bits* status, int flags) noexcept {      \
    return never_empty(CALLER, folder, path, status, NEXT(fstatat##bits)(folder, path, status, flags)); \
  }
#else
#define DEFINE_FSTATAT(bits)                                                                                        \
  int __fxstatat##bits(int version, int folder, const char* path, struct stat##bits* status, int flags) noexcept {  \
    return never_empty(CALLER, folder, path, status, NEXT(__fxstatat##bits)(version, folder, path, status, flags)); \
  }
#endif

// Each of these has a second name with "64" in it.
#define DEFINE_FILE_CALLS(bits)                                                                                   \
  int open##bits(const char* path, int flags, ...) {                                                              \
    MODE_AFTER(flags);                                                                                            \
    return open_with(CALLER, AT_FDCWD, path, flags, [&] { return NEXT(open##bits)(path, flags, mode); });         \
  }                                                                                                               \
  int openat##bits(int folder, const char* path, int flags, ...) {                                                \
    MODE_AFTER(flags);                                                                                            \
    return open_with(CALLER, folder, path, flags, [&] { return NEXT(openat##bits)(folder, path, flags, mode); }); \
  }                                                                                                               \
  int __open##bits##_2(const char* path, int flags) {                                                             \
    return open_with(CALLER, AT_FDCWD, path, flags, [&] { return NEXT(__open##bits##_2)(path, flags); });         \
  }                                                                                                               \
  int __openat##bits##_2(int folder, const char* path, int flags) {                                               \
    return open_with(CALLER, folder, path, flags, [&] { return NEXT(__openat##bits##_2)(folder, path, flags); }); \
  }                                                                                                               \
  int creat##bits(const char* path, mode_t mode) {                                                                \
    return open_with(CALLER, AT_FDCWD, path, O_TRUNC, [&] { return NEXT(creat##bits)(path, mode); });             \
  }                                                                                                               \
  FILE* fopen##bits(const char* path, const char* mode) {                                                         \
    return open_stream(CALLER, path, mode, [&] { return NEXT(fopen##bits)(path, mode); }, fclose);                \
  }                                                                                                               \
  FILE* freopen##bits(const char* path, const char* mode, FILE* stream) {                                         \
    const auto reopen = [&](const char* name) { return NEXT(freopen##bits)(name, mode, stream); };                \
    return open_stream(                                                                                           \
        CALLER, path != nullptr ? path : link_to(fileno(stream)).c_str(), mode, [&] { return reopen(path); },     \
        [&](FILE*) { reopen(""); });                                                                              \
  }                                                                                                               \
  DEFINE_FSTATAT(bits)                                                                                            \
  int truncate##bits(const char* path, off_t size) noexcept {                                                     \
    return is_own_call(CALLER) ? NEXT(truncate##bits)(path, size) : truncate_path(path, size);                    \
  }                                                                                                               \
  int ftruncate##bits(int file, off_t size) noexcept {                                                            \
    return is_own_call(CALLER) ? NEXT(ftruncate##bits)(file, size) : truncate_file(file, size);                   \
  }

#pragma GCC visibility push(default)
extern "C" {

DEFINE_FILE_CALLS()
DEFINE_FILE_CALLS(64)

// The C library has long had no function for openat2, so programs that confine their paths come through here.
long syscall(long number, ...) noexcept {
  va_list rest;
  va_start(rest, number);
  std::array<long, 6> words{};
  for (long& word : words) word = va_arg(rest, long);
  va_end(rest);
  const auto call = [&] { return NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]); };
  const auto* how = reinterpret_cast<const uint64_t*>(words[2]);  // The flags come first in an open_how.
  if (number != SYS_openat && (number != SYS_openat2 || how == nullptr)) return call();
  const auto flags = static_cast<int>(number == SYS_openat ? words[2] : *how);
  return open_with(CALLER, static_cast<int>(words[0]), reinterpret_cast<const char*>(words[1]), flags, call);
}

// Where it has one, the declaration may differ from any that could be written here.
int guarded_openat2(int folder, const char* path, const void* how, size_t size) __asm__("openat2");
int guarded_openat2(int folder, const char* path, const void* how, size_t size) {
  return static_cast<int>(syscall(SYS_openat2, long{folder}, path, how, size));
}

// The process may never be spawned, so the file's logs cannot be dropped here. They are drained instead.
int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t* actions, int number, const char* path, int flags,
                                     mode_t mode) noexcept {
  if (!is_own_call(CALLER) && make_whole(path) != 0) return EIO;
  return NEXT(posix_spawn_file_actions_addopen)(actions, number, path, flags, mode);
}

ssize_t listxattr(const char* path, char* names, size_t room) noexcept {
  return without_marks(CALLER, names, room, NEXT(listxattr)(path, names, room));
}

ssize_t llistxattr(const char* path, char* names, size_t room) noexcept {
  return without_marks(CALLER, names, room, NEXT(llistxattr)(path, names, room));
}

ssize_t flistxattr(int file, char* names, size_t room) noexcept {
  return without_marks(CALLER, names, room, NEXT(flistxattr)(file, names, room));
}

void pmembb_guard_attach(const pmembb::GuardHost* host) { attached_host = host; }

// AddressSanitizer would otherwise refuse to start behind another library.
const char* __asan_default_options() { return "verify_asan_link_order=0"; }
}
#pragma GCC visibility pop
