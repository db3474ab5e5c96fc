#include "logstore/log/appender.hpp"

#include <cstring>

#include "logstore/log/membership.hpp"
#include "logstore/pool/prefetch.hpp"

namespace pmembb {

Appender::Appender(const FileLog& log)
    : log_(log),
      pool_(log.pool()),
      segment_size_(pool_.geometry().segment_size),
      gap_(log.is_member()
               ? segment_size_ - std::clamp<uint64_t>(Membership(log).entry().terms.unit_size, 16 * kKiB, segment_size_)
               : 0),
      holds_bursts_(log.holds_bursts()),
      on_disk_(pool_.medium().kind() == MediumKind::kDisk) {}

// The size of the record that the front of `pattern` should not be cut below. Cutting small writes at the end of a
// segment would break up their runs.
uint64_t Appender::whole_record(const Pattern& pattern) const {
  const uint64_t most = std::min(Record::kLargestPayload, (segment_size_ - gap_) / 8);
  if (pattern.bytes() <= most) return pattern.bytes();
  return std::min(pattern.length, most);
}

template <typename TakeStamp>
uint64_t Appender::add_record(const Pattern& pattern, const std::byte* data, Stamp deadline, TakeStamp&& take_stamp) {
  if (tail_ < std::max(tail_limit_, gap_) + sizeof(Record)) return 0;
  const uint64_t limit = round_down(std::min(head_limit_, tail_ - sizeof(Record) - gap_), kCacheLine);
  const uint64_t aligned_head = round_up(head_, kCacheLine);
  if (aligned_head + whole_record(pattern) > limit) return 0;

  const uint64_t room = std::min(limit - aligned_head, Record::kLargestPayload);
  const bool several = pattern.count > 1 && pattern.length <= room && pattern.stride <= UINT32_MAX;
  const uint64_t length = std::min(pattern.length, room);
  const uint64_t count = several ? std::min(pattern.count, room / length) : 1;
  const uint64_t bytes = length * count;

  // The busy bit keeps a drain from sealing and reusing the segment under this copy. The stamp is taken inside it, so
  // a seal that comes first also comes before the stamp.
  if (!state_word_->replace(state_.bits, state_.bits | SegmentState::kBusy)) {
    tail_ = 0;
    return 0;
  }
  const Stamp stamp = take_stamp();
  if (stamp > deadline) [[unlikely]] {
    *state_word_ = state_.bits;
    return 0;
  }
  stamp_ = stamp;
  tail_ -= sizeof(Record);
  prefetch<true>(payload_ + tail_ - 4 * kCacheLine, 1);
  auto& record = *reinterpret_cast<Record*>(payload_ + tail_);
  record.start = pattern.start;
  record.stamp = stamp;
  record.stride = several ? pattern.stride : 0;
  record.length = length;
  record.count = count;
  record.position = bytes < Record::kStreamedPayload ? head_ : aligned_head;
  summary_.add(record, state_.records());
  std::byte* target = payload_ + record.position;
  if (bytes < Record::kStreamedPayload) {
    prefetch<false>(data + kKiB, bytes);
    prefetch<true>(target + kKiB, bytes);
    std::memcpy(target, data, bytes);
    record.payload_checksum = crc32c(data, bytes);
  } else {
    record.payload_checksum = stream(target, data, bytes);
  }
  record.checksum = record.expected_checksum(generation_);
  head_ = record.position + bytes;
  state_.bits += SegmentState::kOneRecord;
  *state_word_ = state_.bits;  // Publishes the record and its payload.
  if (!holds_bursts_) pool_.clock().note_write();
  return bytes;
}

uint64_t Appender::append(const Pattern& pattern, const std::byte* data, Stamp deadline) {
  return add_record(pattern, data, deadline,
                    [&] { return holds_bursts_ ? pool_.clock().now() : pool_.clock().stamp(); });
}

uint64_t Appender::append_again(const Pattern& pattern, const std::byte* data, Stamp stamp) {
  return add_record(pattern, data, UINT64_MAX, [&] { return stamp; });
}

uint32_t Appender::stream(std::byte* target, const std::byte* source, uint64_t size) {
  // A slice at a time, so that the checksum runs while the last slice's stores are still draining.
  constexpr uint64_t kSlice = kKiB;
  Medium& medium = pool_.medium();
  uint32_t checksum = ~0U;
  for (uint64_t done = 0; done < size; done += kSlice) {
    const uint64_t slice = std::min(kSlice, size - done);
    const uint64_t lines = round_down(slice, kCacheLine);
    prefetch<false>(source + done + kPage, slice);
    checksum = crc32c(source + done, slice, checksum);
    medium.stream(target + done, source + done, lines);
    if (lines < slice) std::memcpy(target + done + lines, source + done + lines, slice - lines);
  }
  medium.fence();  // Streamed stores are not ordered before the store that publishes them.
  return checksum;
}

// Moves the limits of the open segment so that a record of `bytes` fits.
bool Appender::extend(uint64_t bytes) {
  const uint64_t head = round_up(round_up(head_, kCacheLine) + bytes, kCacheLine);
  if (head + sizeof(Record) + gap_ > tail_) return false;
  const uint64_t step = std::min(segment_size_, kHugePage);
  const uint64_t head_limit = std::max(head_limit_, round_up(head, step));
  const uint64_t tail_limit = round_down(tail_ - sizeof(Record), step);
  const LogOffset start = pool_.geometry().payload(segment_->index());
  if (!pool_.back(start, head_limit) || !pool_.back(start + tail_limit, step)) return false;
  const uint64_t intake = log_.entry().intake.add(static_cast<int64_t>(head_limit - head_limit_));
  last_intake_ = {intake, intake + head_limit - head_limit_};
  if (on_disk_) advise_disk({head_limit_, std::min(head_limit, round_down(tail_, kPage))});
  head_limit_ = head_limit;
  tail_limit_ = tail_limit;
  return true;
}

// Keeps the disk at work on what is full, while the program fills `fresh`. Bursts need not reach the disk at all.
void Appender::advise_disk(const Extent& fresh) {
  Medium& medium = pool_.medium();
  if (const uint64_t full = round_down(head_, kHugePage); !holds_bursts_ && full > written_behind_) {
    medium.write_behind({payload_ + written_behind_, payload_ + full});
    written_behind_ = full;
  }
  // A log that stays small is better off with a few faults. The busy bit keeps the segment this writer's.
  const bool small = head_ < kMiB && !has_filled_segment_;
  if (small || fresh.empty() || !state_word_->replace(state_.bits, state_.bits | SegmentState::kBusy)) return;
  medium.expect_stores({payload_ + fresh.first, fresh.size()});
  *state_word_ = state_.bits;
}

void Appender::seal() {
  if (segment_) log_.seal_own(*segment_, state_, summary_);
  segment_.reset();
  summary_ = {};
  head_ = head_limit_ = tail_ = 0;
}

bool Appender::grow(const Pattern& pattern) {
  if (extend(whole_record(pattern))) return true;
  has_filled_segment_ = head_ > segment_size_ / 4;
  if (on_disk_ && has_filled_segment_ && !holds_bursts_)
    pool_.medium().write_behind({payload_ + written_behind_, payload_ + segment_size_});
  written_behind_ = 0;
  seal();
  segment_ = log_.next_segment();
  if (!segment_) return false;
  state_word_ = &segment_->entry().state;
  generation_ = segment_->generation();
  state_ = SegmentState::of(generation_, 0);
  payload_ = segment_->payload();
  tail_ = segment_size_;
  return extend(whole_record(pattern));
}

}  // namespace pmembb
