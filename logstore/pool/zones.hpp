#pragma once

#include <vector>

#include "logstore/pool/pool.hpp"

// The zones are a tree over the segment table. Each bounds the file offsets of the segments below it, of whichever
// file, so that a reader can find those that meet an extent without copying the whole table. A zone may be too wide,
// but never too narrow, at whatever moment it is read.
namespace pmembb {

// The caller holds the pool's lock.
void update_zones(Pool& pool, uint32_t segment);
void rebuild_zones(Pool& pool);
// After segments have been sealed or released. It takes the pool's lock, and leaves the zones wide if it cannot.
void narrow_zones(Pool& pool, std::span<const uint32_t> segments);

// Neighbouring entries of a table.
struct Span {
  uint32_t first;
  uint32_t end;
};

// What lies below zones `span` of a level: zones of the next lower one, or segments.
Span below_zones(const Geometry& geometry, int level, const Span& span);

// The bounds of an open segment, which may get any offset, and is of interest to every reader.
inline constexpr Extent kOpenSegment{0, UINT64_MAX};

}  // namespace pmembb
