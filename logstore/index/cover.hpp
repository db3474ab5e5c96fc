#pragma once

#include <span>
#include <vector>

#include "logstore/pool/format.hpp"

namespace pmembb {

// A few patterns that include all the bytes of many segments, and perhaps others. The ranks of a node that interleave
// with the same stride make a single one.
class Cover {
 public:
  Cover() = default;
  explicit Cover(std::vector<Pattern> patterns);
  explicit Cover(const Extent& extent) : patterns_(extent.empty() ? 0 : 1, {extent.first, extent.size()}) {}

  // Of a sealed segment.
  static Pattern pattern_of(const SegmentEntry& entry);

  bool touches(const Cover& other) const;

 private:
  std::vector<Pattern> patterns_;
};

}  // namespace pmembb
