#pragma once

#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>

namespace pmembb {

// Runs `work`, which returns 0 or an errno value, in a child that ends at once. The program gets no SIGCHLD for such
// a child and cannot wait for it, and a process that it starts is left to init. Unlike a fork, it copies no memory.
// The caller has blocked all signals.
template <typename Work>
int in_passing_child(Work work) {
  constexpr size_t kStackSize = 256 << 10;
  void* stack = mmap(nullptr, kStackSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return errno;
  const auto run = [](void* work) { return (*static_cast<Work*>(work))(); };
  const pid_t child = clone(run, static_cast<char*>(stack) + kStackSize, CLONE_VM | CLONE_VFORK, &work);
  int status = 0;
  const int reason = child < 0 || waitpid(child, &status, __WCLONE) < 0 ? errno : 0;
  munmap(stack, kStackSize);
  return reason != 0 ? reason : WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

}  // namespace pmembb
