#include "logstore/pool/segment.hpp"

#include "logstore/pool/zones.hpp"

namespace pmembb {

bool Segment::header_valid(uint32_t index) const {
  return record(index).valid(entry().generation, pool_->geometry().segment_size);
}

bool Segment::payload_valid(const Record& record) const {
  return crc32c(payload() + record.position, record.bytes()) == record.payload_checksum;
}

uint64_t Segment::unwritten_bytes() const {
  if (!state().sealed()) {
    const uint32_t count = records();
    return count == 0 || !header_valid(count - 1) ? 0 : record(count - 1).position + record(count - 1).bytes();
  }
  const Extent rest = unwritten();
  if (rest.empty()) return 0;
  if (rest.first == entry().first) return entry().bytes;
  uint64_t bytes = 0;
  for (uint32_t index = 0; index < records(); ++index) {
    if (const Record next = record(index); header_valid(index)) bytes += next.pattern().bytes_within(rest);
  }
  return bytes;
}

void Segment::take(uint64_t token, std::optional<uint16_t> number) {
  PoolState& state = pool_->state();
  uint64_t generation = std::max(pool_->clock().now(), state.last_generation + 1);
  if (number) generation += static_cast<uint16_t>(*number - generation);
  state.last_generation = taken_ = generation;
  state.segments_in_use.raise(index_ + 1);

  SegmentEntry& entry = this->entry();
  entry.state = SegmentState::of(generation, 0).bits;
  entry.generation = generation;
  entry.durable = 0;
  entry.freed_below = 0;
  entry.next_freed_below = 0;
  entry.size_recorded = 0;
  entry.job = pool_->job();
  entry.written_below = 0;
  entry.verdict = static_cast<uint64_t>(Verdict::kUnchecked);
  entry.writer = pool_->rank();
  entry.token = token;
  update_zones(*pool_, index_);
}

void Segment::seal() {
  // The writer is kept out while the summary is made. A sealer that has died then is not taken for a busy writer.
  for (SegmentState seen = state(); !seen.sealed(); seen = state()) {
    const bool abandoned = !pool_->job_alive(entry().job);
    if (abandoned || (!seen.busy() && entry().state.replace(seen.bits, seen.bits | SegmentState::kSealing))) {
      summarize(!abandoned);
      // Not `seen`: the writer may have added a record after that, and then died.
      entry().state = (state().bits & ~SegmentState::kBusy) | SegmentState::kSealed;
    } else {
      pool_->pause();
    }
  }
}

void Segment::seal(SegmentState state, const Summary& summary) {
  set_summary(summary);
  entry().state = state.bits | SegmentState::kSealed;
}

void Segment::summarize(bool trusted) {
  Summary summary;
  for (uint32_t index = 0, count = records(); index < count; ++index) {
    if (trusted || header_valid(index)) {
      summary.add(record(index), index);
    } else {
      summary.regular = false;
    }
  }
  set_summary(summary);
}

void Segment::set_summary(const Summary& summary) {
  SegmentEntry& entry = this->entry();
  entry.first = summary.bounds.first;
  entry.end = summary.bounds.end;
  entry.bytes = summary.bytes;
  entry.stride = summary.run.stride;
  entry.shape = summary.regular ? uint64_t{summary.run.per_record} << 32 | summary.run.length : 0;
}

void Segment::release() {
  release_unflushed();
  pool_->medium().flush(&entry(), kCacheLine);
}

void Segment::release_unflushed() {
  entry().token = 0;
  Word& lowest_free = pool_->state().lowest_free;
  lowest_free = std::min<uint64_t>(lowest_free, index_);
}

void Segment::flush_records(uint32_t count) const {
  Medium& medium = pool_->medium();
  const uint64_t durable = entry().durable;
  if (durable >= count) return;
  // Streamed lines have bypassed the cache already. Flush the stretches between them.
  uint64_t first = 0;
  uint64_t end = 0;
  const auto flush_stretch = [&] {
    if (first < end) medium.flush(payload() + first, end - first);
  };
  for (uint32_t index = durable; index < count; ++index) {
    const Record next = record(index);
    if (next.position + next.bytes() > pool_->geometry().segment_size) return;  // Freed and reused meanwhile.
    const bool streamed = next.bytes() >= Record::kStreamedPayload && !medium.streams_need_flush();
    if (streamed || index == durable) {
      flush_stretch();
      first = next.position + (streamed ? round_down(next.bytes(), kCacheLine) : 0);
    }
    end = next.position + next.bytes();
  }
  flush_stretch();
  medium.flush(&record(count - 1), (count - durable) * sizeof(Record));
}

ParityHeader* Segment::parity() const {
  auto* header = reinterpret_cast<ParityHeader*>(payload());
  const ParityHeader::Fixed& fixed = header->fixed;
  const bool sound = entry().holds_parity() && header->notes.valid() &&
                     header->checksum == crc32c(&fixed, sizeof fixed) && fixed.row < ParityHeader::kMostRows &&
                     fixed.count - 1 < fixed.units.size() &&
                     fixed.length <= pool_->geometry().segment_size - ParityHeader::kRoom;
  return sound ? header : nullptr;
}

std::vector<Damage> Segment::verify() const {
  if (!entry().intact() || entry().durable > records()) return {{Extent{}, false}};
  std::vector<Damage> found;
  for (uint32_t index = 0; index < records(); ++index) {
    if (!header_valid(index)) {
      if (found.empty() || found.back().exact) found.push_back({Extent{entry().freed_below}, false});
    } else if (const Extent extent = record(index).pattern().bounds() & Extent{entry().freed_below};
               !extent.empty() && !payload_valid(record(index))) {
      found.push_back({extent});
    }
  }
  return found;
}

void Segment::drop_torn_tail() {
  const uint32_t most = pool_->geometry().most_records();
  uint32_t count = entry().durable.valid() ? std::min<uint64_t>(entry().durable, most) : 0;
  while (!entry().holds_parity() && count < most && header_valid(count) && payload_valid(record(count))) ++count;
  entry().state = SegmentState::of(entry().generation, count).bits;
  pool_->medium().flush(&entry(), kCacheLine);
}

Stamp Segment::latest_stamp() const {
  for (uint32_t index = records(); index-- > 0;) {
    if (header_valid(index)) return std::max<Stamp>(record(index).stamp, entry().generation);
  }
  return entry().holds_parity() ? entry().generation : uint64_t{0};  // That is later than its stripe's records.
}

}  // namespace pmembb
