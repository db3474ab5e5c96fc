#include "logstore/appender.hpp"

#include <cstring>

namespace pmembb {

Appender::Appender(const FileLog& log) : log_(log), pool_(log.pool()), segment_size_(pool_.geometry().segment_size) {}

// The size of the record that the front of `pattern` should not be cut below. Cutting small writes at the end of a
// segment would break up their runs.
uint64_t Appender::whole_record(const Pattern& pattern) const {
  const uint64_t most = std::min(Record::kLargestPayload, segment_size_ / 8);
  if (pattern.bytes() <= most) return pattern.bytes();
  return std::min(pattern.length, most);
}

uint64_t Appender::append(const Pattern& pattern, const std::byte* data) {
  if (tail_ < tail_limit_ + sizeof(Record)) return 0;
  const uint64_t limit = round_down(std::min(head_limit_, tail_ - sizeof(Record)), kCacheLine);
  const uint64_t aligned_head = round_up(head_, kCacheLine);
  if (aligned_head + whole_record(pattern) > limit) return 0;

  const uint64_t room = std::min(limit - aligned_head, Record::kLargestPayload);
  Record record{.start = pattern.start, .length = static_cast<uint32_t>(std::min(pattern.length, room)), .count = 1};
  if (pattern.count > 1 && pattern.length <= room && pattern.stride <= UINT32_MAX) {
    record.stride = pattern.stride;
    record.count = std::min(pattern.count, room / pattern.length);
  }
  const uint64_t bytes = record.bytes();
  record.position = bytes < Record::kStreamedPayload ? head_ : aligned_head;

  // The busy bit keeps a drain from sealing and reusing the segment under this copy. The stamp is taken inside it, so
  // a seal that comes first also comes before the stamp.
  if (!state_word_->replace(state_.bits, state_.bits | SegmentState::kBusy)) {
    tail_ = 0;
    return 0;
  }
  record.stamp = pool_.clock().stamp();
  record.payload_checksum = copy(payload_ + record.position, data, bytes);
  record.checksum = record.expected_checksum(generation_);
  head_ = record.position + bytes;
  tail_ -= sizeof(Record);
  std::memcpy(payload_ + tail_, &record, sizeof record);
  state_.bits += SegmentState::kOneRecord;
  *state_word_ = state_.bits;  // Publishes the record and its payload.
  return bytes;
}

uint32_t Appender::copy(std::byte* target, const std::byte* source, uint64_t size) {
  if (size < Record::kStreamedPayload) {
    std::memcpy(target, source, size);
    return crc32c(source, size);
  }
  // A slice at a time, so that the checksum reads from the first-level cache while the stores are still draining.
  constexpr uint64_t kSlice = 4 * kKiB;
  Medium& medium = pool_.medium();
  uint32_t checksum = ~0U;
  for (uint64_t done = 0; done < size; done += kSlice) {
    const uint64_t slice = std::min(kSlice, size - done);
    const uint64_t lines = round_down(slice, kCacheLine);
    medium.stream(target + done, source + done, lines);
    if (lines < slice) std::memcpy(target + done + lines, source + done + lines, slice - lines);
    checksum = crc32c(source + done, slice, checksum);
  }
  medium.fence();  // Streamed stores are not ordered before the store that publishes them.
  return checksum;
}

// Moves the limits of the open segment so that a record of `bytes` fits.
bool Appender::extend(uint64_t bytes) {
  const uint64_t head = round_up(round_up(head_, kCacheLine) + bytes, kCacheLine);
  if (head + sizeof(Record) > tail_) return false;
  const uint64_t step = std::min(segment_size_, kHugePage);
  const uint64_t head_limit = std::max(head_limit_, round_up(head, step));
  const uint64_t tail_limit = round_down(tail_ - sizeof(Record), step);
  const LogOffset start = pool_.geometry().payload(segment_->index());
  if (!pool_.back(start, head_limit) || !pool_.back(start + tail_limit, step)) return false;
  log_.entry().intake.add(static_cast<int64_t>(head_limit - head_limit_));
  head_limit_ = head_limit;
  tail_limit_ = tail_limit;
  return true;
}

bool Appender::grow(const Pattern& pattern) {
  if (extend(whole_record(pattern))) return true;
  segment_ = log_.next_segment(segment_, state_);
  head_ = head_limit_ = tail_ = 0;
  if (!segment_) return false;
  state_word_ = &segment_->entry().state;
  generation_ = segment_->generation();
  state_ = SegmentState::of(generation_, 0);
  payload_ = segment_->payload();
  tail_ = segment_size_;
  return extend(whole_record(pattern));
}

bool Appender::next_is_cold() const {
  const Geometry& geometry = pool_.geometry();
  if (tail_ != 0 && head_limit_ < segment_size_)
    return !pool_.backed(geometry.payload(segment_->index()) + head_limit_);
  const auto next = pool_.free_segment();
  return next && !pool_.backed(geometry.payload(*next));
}

}  // namespace pmembb
