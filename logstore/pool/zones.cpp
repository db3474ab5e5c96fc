#include "logstore/pool/zones.hpp"

namespace pmembb {
namespace {

// An open segment may get any offset, and is of interest to every reader.
constexpr Extent kOpen{0, UINT64_MAX};

Extent bounds_of(const SegmentEntry& entry) {
  if (entry.token == 0) return kNowhere;
  return SegmentState{entry.state}.sealed() ? Extent{entry.first, entry.end} : kOpen;
}

// What lies below zones `span` of a level: zones of the next lower one, or segments.
Span below(const Geometry& geometry, int level, const Span& span) {
  const uint32_t count = level == 0 ? geometry.segment_count : geometry.zone_count(level - 1);
  return {span.first * Zone::kFanOut, std::min(span.end * Zone::kFanOut, count)};
}

void update_zone(Pool& pool, int level, uint32_t index) {
  const Geometry& geometry = pool.geometry();
  Extent bounds = kNowhere;
  for (auto [part, end] = below(geometry, level, {index, index + 1}); part < end; ++part) {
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

std::vector<Span> find_in_zones(const Pool& pool, const Holder& holder, const Extent& extent) {
  const Geometry& geometry = holder.geometry(pool);
  std::vector<Span> spans{{0, geometry.zone_count(Zone::kLevels - 1)}};
  for (int level = Zone::kLevels - 1; level >= 0; --level) {
    std::vector<Span> next;
    for (const Span& span : spans) {
      std::vector<Zone> zones(span.end - span.first);
      holder.get(pool, geometry.zone(level, span.first), zones.data(), zones.size());
      holder.wait();
      for (uint32_t index = span.first; index < span.end; ++index) {
        const Extent bounds = zones[index - span.first].extent();
        if (bounds.end != kOpen.end && !bounds.meets(extent)) continue;
        const Span parts = below(geometry, level, {index, index + 1});
        if (next.empty() || next.back().end != parts.first) next.push_back(parts);
        next.back().end = parts.end;
      }
    }
    spans = std::move(next);
  }
  return spans;
}

}  // namespace pmembb
