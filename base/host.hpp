#pragma once

#include <cstdint>
#include <optional>
#include <string>

// Facts about the machine that this process runs on.
namespace pmembb {

std::string host_name();

// Changes when the machine reboots. Throws if the kernel does not tell.
uint64_t boot_id();

// The smallest memory limit of this process's cgroups, or the machine's memory.
uint64_t memory_limit();

// How much more memory this process can take before one of those, or the machine, has to kill something.
uint64_t memory_headroom();

// The soft limit on a resource of getrlimit(2).
uint64_t resource_limit(int resource);

uint64_t random_word();

struct Mount {
  std::string type;
  std::string options;
};
// The mounted file system with a device number. Nothing if the mount table lacks it.
std::optional<Mount> mount_of(uint64_t device);

// Absolute, and without symbolic links as far as it exists.
std::string canonical_path(const std::string& path);

}  // namespace pmembb
