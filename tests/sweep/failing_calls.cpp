// A preloaded library that fails the system calls of pmembb, and of the libraries that it calls for plumbing. When the
// control file allows a failure, the next call gets one that has not been tried at its place. A place is the call
// together with the three innermost callers in pmembb.
//
// The errors are those of each call's manual page, and EIO and ESTALE where a network file system may give them. Two
// kinds are left out: those that mean a malformed call, such as EBADF and EFAULT, and those that are answers, such as
// ENOENT for a path, ENODATA for an attribute and ENOTTY for a request. The first error is also tried four times in a
// row. With SWEEP_ONE_ERROR in the environment, only that is tried.

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <span>
#include <string_view>

#include "tests/sweep/control.hpp"

namespace pmembb::sweep {
namespace {

constexpr int kCallers = 3;
constexpr int kRepeats = 3;

Control* control = nullptr;
Place* places = nullptr;
bool one_error = false;
thread_local bool inside = false;
thread_local uint64_t repeated_key = 0;
thread_local int repeats_left = 0;

[[gnu::constructor]] void start() {
  places = map_shared<Place>("SWEEP_PLACES", kPlaces);
  one_error = std::getenv("SWEEP_ONE_ERROR") != nullptr;
  std::array<void*, 1> frame;
  backtrace(frame.data(), 1);  // The first one loads a library.
  control = map_shared<Control>("SWEEP_CONTROL");
}

// 0 for a call that is not pmembb's. It also describes the place.
uint64_t key_of_place(std::string_view call, std::span<char> text) {
  std::array<void*, 10> frames;
  const int count = backtrace(frames.data(), frames.size());
  uint64_t key = std::hash<std::string_view>()(call);
  int callers = 0;
  size_t length = 0;
  for (void* frame : std::span(frames.data(), count)) {
    dl_find_object found{};
    if (_dl_find_object(frame, &found) != 0) break;
    const std::string_view path =
        found.dlfo_link_map->l_name[0] != '\0' ? found.dlfo_link_map->l_name : program_invocation_name;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    if (name.starts_with("pmembb") || name.starts_with("mca_io_pmembb")) {
      const auto offset = reinterpret_cast<uintptr_t>(frame) - found.dlfo_link_map->l_addr;
      key = (key * 31 + offset) * 31 + name.size();
      length += std::snprintf(&text[length], text.size() - length, " %.*s+%#lx", static_cast<int>(name.size()),
                              name.data(), offset);
      if (++callers == kCallers) break;
    } else if (callers == 0 && !name.starts_with("libfailing") && !name.starts_with("libstdc++") &&
               !name.starts_with("libpmem.")) {
      break;
    }
  }
  return callers == 0 ? 0 : key | 1;
}

// The error to fail with, or 0.
int choose(const char* call, std::initializer_list<int> errors) {
  if (control == nullptr || inside) return 0;
  if (control->failures_allowed < 0) repeats_left = 0;
  if (repeats_left == 0 && control->failures_allowed <= 0) return 0;
  const int saved = errno;
  inside = true;
  std::array<char, 160> where{};
  const uint64_t key = key_of_place(call, where);
  inside = false;
  errno = saved;
  if (key == 0) return 0;
  if (repeats_left != 0) {
    repeats_left = key == repeated_key ? repeats_left - 1 : 0;
    if (key == repeated_key) return *errors.begin();
  }
  Place* place = &places[key / 2 % kPlaces];
  for (uint64_t seen = 0; !place->key.compare_exchange_strong(seen, key) && seen != key; seen = 0) {
    place = &places[(place - places + 1) % kPlaces];
  }
  if (one_error && place->errors_tried == 0) place->errors_tried = errors.size();
  if (place->errors_tried > errors.size()) return 0;
  if (int32_t one = 1; !control->failures_allowed.compare_exchange_strong(one, 0)) return 0;
  const uint64_t index = place->errors_tried++;
  const int error = errors.begin()[index % errors.size()];
  if (index == errors.size()) repeated_key = key, repeats_left = kRepeats;
  std::snprintf(control->last_failure.data(), control->last_failure.size(), "%s fails with %s%s at%s", call,
                strerrorname_np(error), repeats_left != 0 ? " repeatedly" : "", where.data());
  ++control->failures_made;
  return error;
}

using Call = long (*)(long, long, long, long, long, long, long);

}  // namespace

// All of these take only integers and pointers, which pass through as they are.
#define FAILING(name, failure, ...)                                                                                \
  [[gnu::visibility("default")]] long failing_##name(long, long, long, long, long, long, long) asm(#name);         \
  long failing_##name(long a, long b, long c, long d, long e, long f, long g) {                                    \
    static const auto real = reinterpret_cast<Call>(dlsym(RTLD_NEXT, #name));                                      \
    const int error = choose(#name, {__VA_ARGS__});                                                                \
    if (error == 0) return real(a, b, c, d, e, f, g);                                                              \
    if (std::string_view(#name) == "close") real(a, b, c, d, e, f, g); /* The descriptor goes whatever happens. */ \
    errno = error;                                                                                                 \
    return failure;                                                                                                \
  }

#define OF_A_PATH EIO, ESTALE, EACCES, ENOMEM, ENAMETOOLONG
#define OF_OPEN                                                                                                        \
  OF_A_PATH, EMFILE, ENFILE, EINTR, EBUSY, EDQUOT, EFBIG, EINVAL, ENODEV, ENOSPC, ENXIO, EOPNOTSUPP, EOVERFLOW, EPERM, \
      EROFS, ETXTBSY, EWOULDBLOCK
#define OF_WRITE EIO, ESTALE, EINTR, EAGAIN, EDQUOT, EFBIG, EINVAL, ENOSPC, EPERM
#define OF_SYNC EIO, ESTALE, EINTR, EDQUOT, EINVAL, ENOSPC, EROFS

FAILING(open, -1, OF_OPEN)
FAILING(openat, -1, OF_OPEN)
FAILING(fopen64, 0, EMFILE, ENOMEM, EACCES)
FAILING(close, -1, EIO, EINTR, EDQUOT, ENOSPC)
FAILING(dup3, -1, EMFILE, EBUSY, EINTR, EINVAL)
FAILING(stat, -1, OF_A_PATH, EOVERFLOW)
FAILING(lstat, -1, OF_A_PATH, EOVERFLOW)
FAILING(fstat, -1, EIO, ESTALE, ENOMEM, EOVERFLOW)
FAILING(statx, -1, ESTALE, EIO, EACCES, ENOENT, ENOMEM, EINVAL)
FAILING(statfs, -1, OF_A_PATH, EINTR, ENOSYS, EOVERFLOW)
FAILING(name_to_handle_at, -1, EIO, ESTALE, ENOMEM)
FAILING(utimensat, -1, OF_A_PATH, EROFS)
FAILING(sync_file_range, -1, EIO, ENOSPC, ENOMEM)
FAILING(fstatfs, -1, EIO, ESTALE, EINTR, ENOMEM, ENOSYS, EOVERFLOW)
FAILING(readlink, -1, OF_A_PATH)
FAILING(realpath, 0, OF_A_PATH)
FAILING(access, -1, OF_A_PATH, EPERM, EROFS, ETXTBSY)
FAILING(faccessat, -1, OF_A_PATH, EPERM, EROFS, ETXTBSY)
FAILING(unlink, -1, OF_A_PATH, EBUSY, EPERM, EROFS)
FAILING(unlinkat, -1, OF_A_PATH, EBUSY, EPERM, EROFS)
FAILING(renameat, -1, OF_A_PATH, EBUSY, ENOSPC)
FAILING(open_by_handle_at, -1, EIO, EMFILE, ENOMEM)
FAILING(lseek, -1, EIO, ESTALE)
FAILING(mkdir, -1, OF_A_PATH, EDQUOT, EMLINK, ENOSPC, EPERM, EROFS)
FAILING(rmdir, -1, OF_A_PATH, EBUSY, EPERM, EROFS)
FAILING(opendir, 0, OF_A_PATH, EMFILE, ENFILE)
FAILING(readdir, 0, EIO, ESTALE)
FAILING(fchmod, -1, EIO, ESTALE, ENOMEM, ENOTSUP, EPERM, EROFS)
FAILING(fchown, -1, EIO, ESTALE, ENOMEM, EROFS)
FAILING(ioctl, -1, EIO, ESTALE)
FAILING(listxattr, -1, OF_A_PATH, E2BIG, ENOTSUP)
FAILING(flistxattr, -1, ESTALE, EIO, ENOENT, E2BIG, ERANGE)
FAILING(getxattr, -1, OF_A_PATH, E2BIG, ERANGE)
FAILING(memfd_create, -1, EMFILE, ENOMEM)
FAILING(fgetxattr, -1, EIO, ESTALE, E2BIG, ERANGE)
FAILING(fsetxattr, -1, ENOSPC, EIO, ESTALE, EDQUOT, ENOTSUP, EPERM, ERANGE, EACCES)
FAILING(fremovexattr, -1, ESTALE, EIO, ENOENT, EACCES, EPERM)
FAILING(pread, -1, EIO, ESTALE, EINTR, EAGAIN, EINVAL)
FAILING(read, -1, EIO, ESTALE, EINTR, EAGAIN, EINVAL)
FAILING(pwrite, -1, OF_WRITE)
FAILING(pwritev, -1, OF_WRITE)
FAILING(write, -1, OF_WRITE)
FAILING(io_setup, -error, EAGAIN, ENOMEM, ENOSYS)
FAILING(io_submit, -error, EAGAIN, EINVAL)
FAILING(io_getevents, -error, EINTR, EINVAL)
FAILING(io_destroy, -error, EINVAL)
FAILING(ftruncate, -1, EIO, ESTALE, EFBIG, EINTR, EINVAL, EPERM, EROFS, ETXTBSY)
FAILING(fallocate, -1, ENOSPC, EIO, EFBIG, EINTR, EINVAL, ENODEV, ENOSYS, EOPNOTSUPP, EPERM, ETXTBSY)
FAILING(posix_fallocate, error, ENOSPC, EFBIG, EINTR, EINVAL, ENODEV, EOPNOTSUPP)
FAILING(posix_fadvise, error, EINVAL)
FAILING(fsync, -1, OF_SYNC)
FAILING(fdatasync, -1, OF_SYNC)
FAILING(flock, -1, ENOLCK, EINTR, EWOULDBLOCK)
FAILING(fcntl, -1, ENOLCK, EAGAIN, EDEADLK, EINTR, EMFILE)
FAILING(mmap, -1, ENOMEM, EACCES, EAGAIN, ENFILE, ENODEV, EOVERFLOW, EPERM)
FAILING(msync, -1, EIO, EBUSY, ENOMEM)
FAILING(madvise, -1, ENOMEM, EAGAIN, EINVAL, EIO)
FAILING(mincore, -1, ENOMEM, EAGAIN)
FAILING(mprotect, -1, ENOMEM, EACCES)
FAILING(shm_open, -1, EMFILE, ENFILE, EACCES)
FAILING(getrandom, -1, ENOSYS, EAGAIN, EINTR)
FAILING(socket, -1, EMFILE, ENFILE, EACCES, EAFNOSUPPORT, ENOBUFS, ENOMEM)
FAILING(bind, -1, ENOMEM, EACCES, EADDRINUSE)
FAILING(listen, -1, EADDRINUSE, EOPNOTSUPP)
FAILING(connect, -1, EAGAIN, EACCES, ECONNREFUSED, EINTR, ETIMEDOUT)
FAILING(accept4, -1, EMFILE, ENFILE, EAGAIN, ECONNABORTED, EINTR, ENOBUFS, ENOMEM, EPERM)
FAILING(getsockopt, -1, ENOPROTOOPT)
FAILING(sendmsg, -1, EAGAIN, ECONNRESET, EINTR, ENOBUFS, ENOMEM, EPIPE)
FAILING(sendfile, -1, EAGAIN, EIO, ENOMEM)
FAILING(send, -1, EAGAIN, ECONNRESET, EINTR, ENOBUFS, ENOMEM, EPIPE)
FAILING(recv, -1, ENOMEM, EAGAIN, EINTR, ECONNREFUSED)
FAILING(socketpair, -1, EMFILE, ENFILE)
FAILING(getsockname, -1, ENOBUFS)
FAILING(setsockopt, -1, ENOPROTOOPT)
FAILING(getifaddrs, -1, ENOMEM, EMFILE)
FAILING(eventfd, -1, EMFILE, ENOMEM)
FAILING(epoll_create1, -1, EMFILE, ENOMEM)
FAILING(epoll_ctl, -1, ENOMEM, ENOSPC)
FAILING(epoll_wait, -1, EINTR)
FAILING(recvmsg, -1, ENOMEM, EAGAIN, EINTR, ECONNREFUSED)
FAILING(poll, -1, ENOMEM, EINTR)
FAILING(clone, -1, EAGAIN, ENOMEM, EPERM)
FAILING(waitpid, -1, ECHILD, EINTR)
FAILING(posix_spawn, error, EAGAIN, ENOMEM, EACCES)
FAILING(pthread_create, error, EAGAIN, EPERM)
FAILING(setrlimit, -1, EPERM)

}  // namespace pmembb::sweep
