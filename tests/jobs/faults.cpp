// A preloaded library that makes the real file fail. PMEMBB_TEST_FAULT is one of:
//   an errno number  writes past the first MiB of a file fail with it
//   flaky            every other write is interrupted, and the rest are short; every other listing of marks fails
//   kill:N           the process is killed at its Nth write, sync, lock or change of a mark
//   stop:N           the process stops itself once it has taken the pool's lock for the Nth time
//   unmarked         the process is killed once it has removed a mark
//   thread's fsync   the first fsync of a thread other than the main one fails with EIO
//   lustre           no fault: each request for a Lustre layout is printed, in hexadecimal
//   magic:N          no fault: the working directory's file system has this magic number

#include <dlfcn.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>

namespace {

std::string fault() {
  const char* text = std::getenv("PMEMBB_TEST_FAULT");
  return text != nullptr ? text : "";
}

template <typename Function, typename... Arguments>
auto pass_on(Function /*replaced*/, const char* name, Arguments... arguments) {
  return reinterpret_cast<Function>(dlsym(RTLD_NEXT, name))(arguments...);
}

std::atomic<int> steps = 0;

void step() {
  if (fault().starts_with("kill:") && ++steps == std::atoi(fault().data() + 5)) kill(getpid(), SIGKILL);
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" ssize_t pwritev(int file, const iovec* parts, int count, off_t offset) {
  step();
  if (fault() == "flaky") {
    static std::atomic<int> calls = 0;
    errno = EINTR;
    return ++calls % 2 == 0 ? -1
                            : pass_on(pwrite, "pwrite", file, parts[0].iov_base, (parts[0].iov_len + 1) / 2, offset);
  }
  size_t end = offset;
  for (int part = 0; part < count; ++part) end += parts[part].iov_len;
  if (const int number = std::atoi(fault().data()); number != 0 && end > 1 << 20) {
    errno = number;
    return -1;
  }
  return pass_on(pwritev, "pwritev", file, parts, count, offset);
}

extern "C" ssize_t pwrite(int file, const void* data, size_t size, off_t offset) {
  const iovec part{const_cast<void*>(data), size};
  // A new pool's first bytes are not a write to the real file.
  if (offset == 0 && std::string_view(static_cast<const char*>(data), size) == "PMEMBB..")
    return pass_on(pwrite, "pwrite", file, data, size, offset);
  return pwritev(file, &part, 1, offset);
}

extern "C" int ioctl(int file, unsigned long request, ...) noexcept {
  std::va_list rest;
  va_start(rest, request);
  auto* argument = va_arg(rest, unsigned char*);
  va_end(rest);
  if (fault() != "lustre" || request != 0x4008669a) return pass_on(ioctl, "ioctl", file, request, argument);
  for (const unsigned char byte : std::span(argument, 32)) std::printf("%02x", byte);
  return std::puts("") < 0 ? -1 : 0;
}

extern "C" int fstatfs(int file, struct statfs* status) noexcept {
  const int result = pass_on(fstatfs, "fstatfs", file, status);
  if (fault().starts_with("magic:") && status->f_type != TMPFS_MAGIC) status->f_type = std::atol(fault().data() + 6);
  return result;
}

extern "C" int fsync(int file) {
  step();
  static std::atomic<int> by_threads = 0;
  errno = EIO;
  if (fault() == "thread's fsync" && gettid() != getpid() && by_threads++ == 0) return -1;
  return pass_on(fsync, "fsync", file);
}

extern "C" int flock(int file, int operation) noexcept {
  step();
  const int result = pass_on(flock, "flock", file, operation);
  static std::atomic<int> taken = 0;
  const bool stops = fault().starts_with("stop:") && result == 0 && (operation & LOCK_EX) != 0;
  if (stops && ++taken == std::atoi(fault().data() + 5)) raise(SIGSTOP);
  return result;
}

extern "C" ssize_t flistxattr(int file, char* list, size_t size) noexcept {
  static thread_local int calls = 0;
  errno = ENODATA;
  return fault() == "flaky" && ++calls % 2 != 0 ? -1 : pass_on(flistxattr, "flistxattr", file, list, size);
}

extern "C" int fremovexattr(int file, const char* name) noexcept {
  step();
  const int result = pass_on(fremovexattr, "fremovexattr", file, name);
  if (fault() == "unmarked" && result == 0) raise(SIGKILL);
  return result;
}
