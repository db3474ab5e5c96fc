#pragma once

#include <sys/types.h>

#include <array>
#include <string>

#include "logstore/file/real_file.hpp"

namespace pmembb {

// How a file is spread over its file system's targets.
struct Striping {
  // From the end of the one before it, stripe number n of `unit` bytes in the file is on the target n % `targets`.
  struct Component {
    FileOffset end = 0;
    uint64_t unit = 0;
    uint64_t targets = 0;  // kAllTargets until the file system has chosen them.

    bool operator==(const Component&) const = default;
  };
  static constexpr uint64_t kAllTargets = UINT64_MAX;

  uint64_t block_size = 0;
  // None unless clients lock by target. The last that is in use ends at kEndOfLog.
  std::array<Component, 8> components{};

  // Only speed depends on it, so a layout that cannot be read is taken to have no components.
  static Striping of(const RealFile& file);
  // From the value of Lustre's attribute lustre.lov.
  static Striping parse(uint64_t block_size, std::string_view bytes);
};

// Creates a file that Lustre spreads over `factor` servers in stripes of `unit` bytes, where 0 leaves the choice to it.
// Striping that the file system cannot have is ignored. False if the file exists, or cannot be created.
bool create_striped(const std::string& path, mode_t mode, uint64_t unit, uint64_t factor);

}  // namespace pmembb
