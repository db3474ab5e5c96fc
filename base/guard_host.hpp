#pragma once

#include <dlfcn.h>

#include <csignal>
#include <cstdint>

namespace pmembb {

// What pmembb's own code tells the POSIX guard, in a process that has both. The guard calls these on any thread.
struct GuardHost {
  // The guard sets this with F_SETSIG on what pmembb opens, which tells those descriptors from the program's. It has no
  // other effect on a regular file.
  static constexpr int kOwnDescriptor = SIGURG;

  // Whether a call that will return to `caller` is pmembb's, and so must see files and marks as they are.
  bool (*is_own_call)(const void* caller);
  // Puts the node's bursts to a file, which have no mark, in that file. False after a failure, which it has told.
  bool (*before_use)(int file, uint64_t device, uint64_t inode) = nullptr;
  // Prepares for another process that may open any of the job's files.
  void (*before_child)() = nullptr;
};

// Returns whether this process is under the guard. `host` must outlive it.
inline bool attach_to_guard(const GuardHost& host) {
  auto* attach = reinterpret_cast<void (*)(const GuardHost*)>(dlsym(RTLD_DEFAULT, "pmembb_guard_attach"));
  if (attach != nullptr) attach(&host);
  return attach != nullptr;
}

// For pmembb's own programs.
inline void exempt_process_from_guard() {
  static constexpr GuardHost kEverything{[](const void*) { return true; }};
  attach_to_guard(kEverything);
}

}  // namespace pmembb
