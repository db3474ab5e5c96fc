#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace pmembb {

// Creates a file that Lustre spreads over `factor` servers in stripes of `unit` bytes, where 0 leaves the choice to it.
// Striping that the file system cannot have is ignored. False if the file exists, or cannot be created.
bool create_striped(const std::string& path, mode_t mode, uint64_t unit, uint64_t factor);

}  // namespace pmembb
