#pragma once

#include <cstdint>
#include <string>

// Facts about the machine that this process runs on.
namespace pmembb {

std::string host_name();

// Changes when the machine reboots.
uint64_t boot_id();

// The smallest memory limit of this process's cgroups, or the machine's memory.
uint64_t memory_limit();

// How much more memory this process can take before one of those, or the machine, has to kill something.
uint64_t memory_headroom();

// The soft limit on a resource of getrlimit(2).
uint64_t resource_limit(int resource);

uint64_t random_word();

}  // namespace pmembb
