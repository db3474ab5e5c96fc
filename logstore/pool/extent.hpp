#pragma once

#include <algorithm>
#include <cstdint>

#include "logstore/pool/word.hpp"

namespace pmembb {

using FileOffset = uint64_t;

// The log holds no byte at or past this offset of a file.
inline constexpr FileOffset kEndOfLog = CheckedWord::kLargest;

// The bytes [first, end) of a file.
struct Extent {
  FileOffset first = 0;
  FileOffset end = kEndOfLog;

  bool empty() const { return first >= end; }
  uint64_t size() const { return empty() ? 0 : end - first; }
  Extent operator&(const Extent& other) const { return {std::max(first, other.first), std::min(end, other.end)}; }
  bool meets(const Extent& other) const { return !(*this & other).empty(); }
  bool covers(const Extent& other) const { return first <= other.first && other.end <= end; }
  // Grows to cover `other`.
  Extent& operator|=(const Extent& other) {
    if (!other.empty()) *this = {std::min(first, other.first), std::max(end, other.end)};
    return *this;
  }
  bool operator==(const Extent&) const = default;
};

// Where bounds start from.
inline constexpr Extent kNowhere{kEndOfLog, 0};

// `count` pieces of `length` bytes that start `stride` apart. With several pieces, stride >= length.
struct Pattern {
  FileOffset start = 0;
  uint64_t length = 0;
  uint64_t stride = 0;
  uint64_t count = 1;

  uint64_t bytes() const { return length * count; }
  Extent piece(uint64_t index) const { return {start + index * stride, start + index * stride + length}; }
  Extent bounds() const { return {start, piece(count - 1).end}; }

  // The index of the first piece that ends after `offset`, and of the first that starts at or after it.
  uint64_t first_ending_after(FileOffset offset) const {
    if (offset < start + length) return 0;
    return count == 1 ? 1 : std::min(count, (offset - start - length) / stride + 1);
  }
  uint64_t first_starting_from(FileOffset offset) const {
    if (offset <= start) return 0;
    return count == 1 ? 1 : std::min(count, (offset - start - 1) / stride + 1);
  }

  bool touches(const Extent& extent) const {
    return first_ending_after(extent.first) < first_starting_from(extent.end);
  }
  bool touches(const Pattern& other) const;
  // Its first stretch within `extent`. Empty if it has none.
  Extent part_of(const Extent& extent) const {
    const uint64_t index = first_ending_after(extent.first);
    return index < count ? piece(index) & extent : kNowhere;
  }
  uint64_t bytes_within(const Extent& extent) const;
  bool operator==(const Pattern&) const = default;
};

inline bool Pattern::touches(const Pattern& other) const {
  if (count > other.count) return other.touches(*this);
  const Extent common = bounds() & other.bounds();
  const uint64_t first = first_ending_after(common.first);
  uint64_t end = first_starting_from(common.end);
  // With equal strides every further piece lies towards its neighbours as the second one does.
  if (stride == other.stride) end = std::min(end, first + 2);
  for (uint64_t index = first; index < end; ++index) {
    if (other.touches(piece(index))) return true;
  }
  return false;
}

inline uint64_t Pattern::bytes_within(const Extent& extent) const {
  const uint64_t first = first_ending_after(extent.first);
  const uint64_t end = first_starting_from(extent.end);
  if (first >= end) return 0;
  const uint64_t in_first = (piece(first) & extent).size();
  return end - first == 1 ? in_first : in_first + (end - first - 2) * length + (piece(end - 1) & extent).size();
}

}  // namespace pmembb
