#pragma once

#include <vector>

#include "logstore/log/holder.hpp"

// The zones are a tree over the segment table. Each bounds the file offsets of the segments below it, of whichever
// file, so that a reader can find those that meet an extent without copying the whole table. A zone may be too wide,
// but never too narrow, at whatever moment it is read.
namespace pmembb {

// After a segment has been taken, sealed or released. The caller holds the pool's lock.
void update_zones(Pool& pool, uint32_t segment);
void rebuild_zones(Pool& pool);

// Neighbouring entries of a table.
struct Span {
  uint32_t first;
  uint32_t end;
};

// The parts of a holder's table that hold all of its open segments, and all sealed ones that meet `extent`.
std::vector<Span> find_in_zones(const Pool& pool, const Holder& holder, const Extent& extent);

}  // namespace pmembb
