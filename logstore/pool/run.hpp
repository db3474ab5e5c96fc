#pragma once

#include "logstore/pool/format.hpp"

namespace pmembb {

// Consecutive records of one segment whose pieces continue one pattern.
struct Run {
  FileOffset start = 0;
  uint64_t stride = 0;
  uint32_t length = 0;
  uint32_t count = 0;       // Of pieces. 0 in an empty run.
  uint32_t per_record = 0;  // Pieces in each record.
  uint32_t position = 0;    // Of the first payload, in the segment.
  uint32_t record = 0;      // The first record's index.
  uint32_t segment = 0;     // Up to whoever keeps the run.

  static Run of(const Record& record, uint32_t index, uint32_t segment) {
    return {record.start, record.stride, record.length, record.count, record.count, record.position, index, segment};
  }

  // Stands for the unread records of a segment, which all lie within `bounds`.
  static Run placeholder(const Extent& bounds, uint32_t segment) {
    return {.start = bounds.first, .stride = bounds.size(), .count = 1, .segment = segment};
  }
  bool is_placeholder() const { return length == 0; }

  Pattern pattern() const { return {start, length, stride, count}; }
  FileOffset end() const { return count == 0 ? 0 : is_placeholder() ? start + stride : pattern().bounds().end; }
  uint32_t records() const { return count / per_record; }
  uint32_t pitch() const { return Record::pitch(uint64_t{length} * per_record); }
  // Whether the payloads follow each other without padding.
  bool packed() const { return count == per_record || pitch() == length * per_record; }
  // Whether the bytes are one stretch both in the file and in the segment.
  bool contiguous() const { return count == 1 || (stride == length && packed()); }

  Run record_alone(uint32_t index) const {
    const uint32_t piece = index * per_record;
    return {start + piece * stride, stride,         length, per_record, per_record,
            position_of(piece),     record + index, segment};
  }

  uint32_t position_of(uint32_t piece) const {
    return position + (packed() ? piece * length : piece / per_record * pitch() + piece % per_record * length);
  }

  // Takes in the segment's record number `index`, if that continues the run.
  bool extend(const Record& next, uint32_t index) {
    if (count == 0 || next.length != length || next.count != per_record || next.start < end()) return false;
    const uint64_t step = count == 1 ? next.start - start : stride;
    if (index != record + records() || next.start != start + count * step || (per_record > 1 && next.stride != step) ||
        next.position != position + records() * pitch()) {
      return false;
    }
    stride = step;
    count += per_record;
    return true;
  }
};

// What a segment's table entry says of its records.
struct Summary {
  Extent bounds = kNowhere;
  uint64_t bytes = 0;
  Run run;
  bool regular = true;  // All records are in `run`.

  // Takes in the segment's record number `index`.
  void add(const Record& record, uint32_t index) {
    bounds |= record.pattern().bounds();
    bytes += record.bytes();
    if (index == 0) run = Run::of(record, 0, 0);
    regular = regular && (index == 0 ? record.position == 0 : run.extend(record, index));
  }
};

}  // namespace pmembb
