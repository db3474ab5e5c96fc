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

uint64_t random_word();

}  // namespace pmembb
