#include "logstore/drain/reclaim.hpp"

#include <bit>
#include <map>
#include <set>

#include "logstore/index/file_index.hpp"
#include "logstore/log/appender.hpp"

namespace pmembb {
namespace {

constexpr uint64_t kSamples = 16;
// A segment is moved if its latest bytes take at most this part of it.
constexpr uint64_t kMostMovedShare = 4;

// Offsets that records begin at, spread evenly over the segments and irregularly within each. Sorted.
std::vector<FileOffset> sample_offsets(std::span<const Segment> sealed) {
  std::vector<FileOffset> offsets;
  for (uint64_t sample = 0; sample < kSamples; ++sample) {
    const Segment& segment = sealed[sample * sealed.size() / kSamples];
    if (const uint32_t records = segment.records())
      offsets.push_back(segment.record(crc32c(&sample, sizeof sample) % records).start);
  }
  std::ranges::sort(offsets);
  return offsets;
}

template <typename Visit>
void for_each_latest_piece(FileIndex& index, bool by_record, Visit&& visit) {
  constexpr uint64_t kStretch = 64 * kMiB;
  Resolution resolution;
  for (FileOffset first = index.next_logged(0); first != kEndOfLog; first = index.next_logged(resolution.end)) {
    index.resolve({first, first + kStretch}, resolution, by_record);
    for (const Piece& piece : resolution.pieces)
      visit(piece, Segment(index.pool(), index.segment(piece.segment).index));
  }
}

struct MovedPiece {
  Stamp stamp;
  Extent extent;
  const std::byte* bytes;
};

// False if the pool has had no room for all of them.
bool append_again(const FileLog& log, std::vector<MovedPiece> pieces) {
  std::ranges::stable_sort(pieces, {}, &MovedPiece::stamp);  // A segment's last record has its latest stamp.
  Appender appender(log);
  for (auto [stamp, extent, bytes] : pieces) {
    while (!extent.empty()) {
      const Pattern pattern{extent.first, extent.size()};
      const uint64_t done = appender.append_again(pattern, bytes, stamp);
      if (done == 0 && !appender.grow(pattern)) return false;
      extent.first += done;
      bytes += done;
    }
  }
  appender.seal();
  return true;
}

}  // namespace

bool is_due_for_reclaiming(const FileLog& log, const Extent& intake) {
  const Geometry& geometry = log.pool().geometry();
  const uint64_t step = std::max(std::min(16 * kMiB, geometry.size / 16), 2 * geometry.segment_size);
  const uint64_t steps = intake.end / step;
  if (steps <= intake.first / step) return false;
  return log.segments().size() * geometry.segment_size / (2 * step) <= uint64_t{1} << std::countr_zero(steps);
}

bool is_mostly_overwritten(const FileLog& log) {
  std::vector<Segment> sealed = log.segments();
  std::erase_if(sealed, [](const Segment& segment) { return !segment.state().sealed() || segment.records() == 0; });
  if (sealed.empty()) return false;
  const std::vector<FileOffset> offsets = sample_offsets(sealed);
  std::vector<uint64_t> writes(offsets.size());
  const auto count = [&](const Pattern& pattern) {
    if (pattern.count > 1 && pattern.stride == 0) return;  // The segment has been freed meanwhile, or is damaged.
    const Extent bounds = pattern.bounds();
    // Counting is quicker than a search whose branches cannot be predicted.
    auto next =
        offsets.begin() + std::ranges::count_if(offsets, [&](FileOffset offset) { return offset < bounds.first; });
    for (; next != offsets.end() && *next < bounds.end; ++next)
      writes[next - offsets.begin()] += pattern.touches(Extent{*next, *next + 1}) ? 1 : 0;
  };
  for (const Segment& segment : sealed) {
    if (segment.entry().shape != 0) {
      count(Cover::pattern_of(segment.entry()));
    } else {
      for (uint32_t index = segment.records(); index-- > 0;) count(Record(segment.record(index)).pattern());
    }
  }
  double latest = 0;
  for (const uint64_t times : writes) latest += 1.0 / std::max<uint64_t>(times, 1);
  return latest < 0.4 * writes.size();
}

void reclaim_overwritten(FileLog& log) {
  // A member's records are part of other members' parity.
  if (log.state() != LogState::kOpen || log.needs_joint_drain() || log.is_member()) return;
  Pool& pool = log.pool();
  const uint64_t cut = log.seal();
  FileIndex index(pool);
  index.set_holders(std::array{Holder::of(log, cut)});
  index.refresh(FileIndex::Poll::kAll);
  std::map<uint32_t, uint64_t> needed;  // By segment: the room that its latest bytes would take.
  for_each_latest_piece(index, false, [&](const Piece& piece, const Segment& segment) {
    needed[segment.index()] += piece.length + sizeof(Record);
  });

  std::set<uint32_t> freed;
  std::set<uint32_t> moved;
  for (const Segment& segment : log.segments()) {
    const SegmentEntry& entry = segment.entry();
    if (entry.generation > cut || !segment.state().sealed() || !entry.intact()) continue;
    // A copy would lose what the entry says of a close, or of another job.
    const bool movable = entry.size_recorded == 0 && entry.job == pool.job() &&
                         needed[segment.index()] * kMostMovedShare <= entry.bytes + segment.records() * sizeof(Record);
    if (needed[segment.index()] != 0 && !movable) continue;
    if (!segment.verify().empty()) return;  // The drain is to report it.
    (needed[segment.index()] == 0 ? freed : moved).insert(segment.index());
  }

  std::vector<MovedPiece> pieces;
  if (!moved.empty()) {
    for_each_latest_piece(index, true, [&](const Piece& piece, const Segment& segment) {
      if (!moved.contains(segment.index())) return;
      pieces.push_back(
          {segment.record(piece.record).stamp, {piece.offset, piece.end()}, segment.payload() + piece.position});
    });
  }
  if (append_again(log, std::move(pieces))) freed.merge(moved);
  if (freed.empty()) return;
  log.persist_sealed();  // What takes their place must be as safe as a sync may have made them.
  log.free_overwritten(freed);
}

}  // namespace pmembb
