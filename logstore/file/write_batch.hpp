#pragma once

#include <vector>

#include "base/units.hpp"
#include "logstore/file/real_file.hpp"

namespace pmembb {

// Small writes that do not overlap, for a file whose client waits for the server at each. They are sent together.
// Not thread-safe.
class WriteBatch {
 public:
  static constexpr size_t kMostWrites = 64;

  // Returns where to put the bytes, before the next call.
  std::byte* add(const Extent& extent);
  bool empty() const { return extents_.empty(); }
  bool full() const { return extents_.size() == kMostWrites || bytes_.size() >= 4 * kMiB; }
  // Returns the number of bytes written. The batch is empty afterwards, even if this throws.
  uint64_t send(RealFile& file);

 private:
  std::vector<Extent> extents_;
  std::vector<std::byte> bytes_;
};

}  // namespace pmembb
