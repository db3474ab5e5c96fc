#pragma once

#include <optional>

#include "logstore/log/file_log.hpp"

namespace pmembb {

// Appends one writer's records to a file's log. Not thread-safe. A record survives the death of the process once
// `append` has returned, and power loss once `FileLog::persist` has.
class Appender {
 public:
  explicit Appender(const FileLog& log);

  FileLog& log() { return log_; }

  // Appends one record with as much of the front of `pattern` as suits it, and returns the number of bytes: a whole
  // number of pieces, or part of the first. It makes no system call. 0 means that `grow` must be called, or that the
  // clock has passed `deadline`.
  uint64_t append(const Pattern& pattern, const std::byte* data, Stamp deadline = UINT64_MAX);
  // The same for bytes that the log has had with an earlier stamp, which they keep.
  uint64_t append_again(const Pattern& pattern, const std::byte* data, Stamp stamp);
  // Of the last record.
  Stamp stamp() const { return stamp_; }

  // Gets room for the front of `pattern`. False if the pool is full, or if the log is not open.
  bool grow(const Pattern& pattern);

  // The log's intake before and after the last `grow`, once.
  Extent take_last_intake() { return std::exchange(last_intake_, {0, 0}); }
  // Whether a drain has taken the open segment away.
  bool sealed() const { return segment_ && *state_word_ != state_.bits; }

  // Ends the open segment, which spares whoever drains it a pass over its records.
  void seal();

 private:
  template <typename TakeStamp>
  uint64_t add_record(const Pattern& pattern, const std::byte* data, Stamp deadline, TakeStamp&& take_stamp);
  bool extend(uint64_t bytes);
  void advise_disk(const Extent& fresh);
  uint64_t whole_record(const Pattern& pattern) const;
  // Copies past the cache, and returns the checksum.
  uint32_t stream(std::byte* target, const std::byte* source, uint64_t size);

  FileLog log_;
  Pool& pool_;
  const uint64_t segment_size_;
  const uint64_t gap_;  // Stays free in each segment, so that the parity of a set has room for its header.
  const bool holds_bursts_;
  const bool on_disk_;
  bool has_filled_segment_ = false;
  Stamp stamp_ = 0;
  Extent last_intake_{0, 0};
  std::optional<Segment> segment_;
  Word* state_word_ = nullptr;
  SegmentState state_{};
  Summary summary_;
  uint64_t generation_ = 0;
  std::byte* payload_ = nullptr;
  // Positions in the segment. Payloads end at `head_` and records begin at `tail_`. Storing is safe below `head_limit_`
  // and from `tail_limit_` on.
  uint64_t head_ = 0, head_limit_ = 0, tail_limit_ = 0, tail_ = 0;
  uint64_t written_behind_ = 0;
};

}  // namespace pmembb
