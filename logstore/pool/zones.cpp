#include "logstore/pool/zones.hpp"

#include "base/error.hpp"

namespace pmembb {
namespace {

Extent bounds_of(const SegmentEntry& entry) {
  if (entry.token == 0) return kNowhere;
  return SegmentState{entry.state}.sealed() ? Extent{entry.first, entry.end} : kOpenSegment;
}

void update_zone(Pool& pool, int level, uint32_t index) {
  const Geometry& geometry = pool.geometry();
  Extent bounds = kNowhere;
  for (auto [part, end] = below_zones(geometry, level, {index, index + 1}); part < end; ++part) {
    bounds |= level == 0 ? bounds_of(pool.segment(part)) : pool.at<Zone>(geometry.zone(level - 1, part)).extent();
  }
  pool.at<Zone>(geometry.zone(level, index)) = bounds;
}

}  // namespace

void update_zones(Pool& pool, uint32_t segment) {
  for (int level = 0; level < Zone::kLevels; ++level) update_zone(pool, level, segment /= Zone::kFanOut);
}

void rebuild_zones(Pool& pool) {
  for (int level = 0; level < Zone::kLevels; ++level) {
    for (uint32_t index = 0; index < pool.geometry().zone_count(level); ++index) update_zone(pool, level, index);
  }
}

void narrow_zones(Pool& pool, std::span<const uint32_t> segments) {
  if (segments.empty()) return;
  failure_of([&] {
    const std::lock_guard lock(pool.file());
    for (const uint32_t segment : segments) update_zones(pool, segment);
  });
}

Span below_zones(const Geometry& geometry, int level, const Span& span) {
  const uint32_t count = level == 0 ? geometry.segment_count : geometry.zone_count(level - 1);
  return {span.first * Zone::kFanOut, std::min(span.end * Zone::kFanOut, count)};
}

}  // namespace pmembb
