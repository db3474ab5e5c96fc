#pragma once

#include <compare>
#include <cstdint>

namespace pmembb {

// Where a deferred log is, for any job on any node.
struct LogAddress {
  uint64_t pool;
  uint32_t slot;
  uint64_t token;

  auto operator<=>(const LogAddress&) const = default;
};

}  // namespace pmembb
