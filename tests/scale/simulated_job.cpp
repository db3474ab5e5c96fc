#include "tests/scale/simulated_job.hpp"

#include <cstring>

namespace pmembb {
namespace {

constexpr uint64_t kPoolSize = 512 * kGiB;

// Fills one segment as an Appender would, from the rank's record number `next` on, and returns the number after them.
uint64_t fill_segment(FileLog& log, const Checkpoint& checkpoint, uint32_t rank, uint64_t next) {
  const Geometry& geometry = log.pool().geometry();
  const Segment segment = log.next_segment().value();
  Summary summary;
  uint32_t count = 0;
  for (uint32_t position = 0; next < checkpoint.records; ++next, ++count) {
    const Pattern pattern = checkpoint.pattern(rank, next);
    if (position + pattern.bytes() + (count + 1) * sizeof(Record) > geometry.segment_size) break;
    auto& record = log.pool().at<Record>(geometry.record(segment.index(), count));
    record = {.start = pattern.start,
              .stride = static_cast<uint32_t>(pattern.stride),
              .length = static_cast<uint32_t>(pattern.length),
              .count = static_cast<uint32_t>(pattern.count),
              .position = position};
    summary.add(record, count);
    position += Record::pitch(pattern.bytes());
  }
  const SegmentState state = SegmentState::of(segment.generation(), count);
  segment.entry().state = state.bits;
  log.seal_own(segment, state, summary);
  return next;
}

template <typename Bounded>
void move_by(Bounded& bounded, FileOffset shift) {
  if (bounded.first >= bounded.end) return;
  bounded.first.add(shift);
  bounded.end.add(shift);
}

template <typename T>
std::span<T> objects_in(void* bytes, size_t size) {
  return {static_cast<T*>(bytes), size / sizeof(T)};
}

}  // namespace

SimulatedJob::SimulatedJob(const Checkpoint& checkpoint, uint32_t nodes)
    : pool_(volatile_pool(scratch_.path(), kPoolSize)), log_(FileLog::find_or_create(pool_, {}, "file", 0).value()) {
  std::array<uint64_t, kRanksPerNode> next{};
  while (next[0] < checkpoint.records) {
    for (uint32_t rank = 0; rank < kRanksPerNode; ++rank) next[rank] = fill_segment(log_, checkpoint, rank, next[rank]);
  }
  for (uint32_t node = 0; node < nodes; ++node) {
    holders_.push_back({&nodes_.emplace_back(pool_, checkpoint.shift(node)), log_.slot(), log_.token()});
  }
}

std::vector<SegmentEntry> SimulatedJob::segments_of(uint32_t node) const {
  std::vector<SegmentEntry> entries;
  for (const Segment& segment : log_.segments()) move_by(entries.emplace_back(segment.entry()), nodes_[node].shift);
  return entries;
}

SimulatedJob::Traffic SimulatedJob::take_traffic() {
  Traffic traffic;
  for (Node& node : nodes_) {
    traffic.nodes += node.bytes_read != 0 ? 1 : 0;
    traffic.bytes += std::exchange(node.bytes_read, 0);
  }
  return traffic;
}

void SimulatedJob::Node::get(uint64_t /*token*/, LogOffset offset, void* target, size_t size) {
  std::memcpy(target, pool.address(offset), size);
  bytes_read += size;
  const Geometry& places = geometry();
  if (offset >= places.segments) {
    const uint64_t segment =
        (static_cast<uint64_t>(offset) - static_cast<uint64_t>(places.segments)) / places.segment_size;
    for (Record& record : objects_in<Record>(target, size)) {
      record.start += shift;
      record.checksum = record.expected_checksum(pool.segment(segment).generation);
    }
  } else if (offset >= places.zones) {
    for (Zone& zone : objects_in<Zone>(target, size)) move_by(zone, shift);
  } else if (offset >= places.entries) {
    for (SegmentEntry& entry : objects_in<SegmentEntry>(target, size)) move_by(entry, shift);
  } else if (offset >= places.files) {
    move_by(static_cast<FileEntry::Polled*>(target)->bounds, shift);
  }
}

}  // namespace pmembb
