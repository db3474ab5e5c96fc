#include "logstore/index/cover.hpp"

#include <tuple>

namespace pmembb {

Pattern Cover::pattern_of(const SegmentEntry& entry) {
  const Extent bounds = Extent{entry.first, entry.end} & Extent{};
  const uint64_t length = static_cast<uint32_t>(entry.shape);
  if (length == 0 || entry.stride <= length || bounds.size() <= length) return {bounds.first, bounds.size()};
  return {bounds.first, length, entry.stride, divide_up(bounds.size(), entry.stride)};
}

// Patterns of one stride merge if their pieces adjoin or overlap within the stride.
Cover::Cover(std::vector<Pattern> patterns) {
  const auto phase = [](const Pattern& pattern) {
    return pattern.count > 1 ? pattern.start % pattern.stride : pattern.start;
  };
  std::erase_if(patterns, [](const Pattern& pattern) { return pattern.length == 0; });
  for (Pattern& pattern : patterns) pattern.stride = pattern.count > 1 ? pattern.stride : 0;
  std::ranges::sort(patterns, {}, [&](const Pattern& pattern) { return std::tuple(pattern.stride, phase(pattern)); });
  for (const Pattern& next : patterns) {
    Pattern* last = patterns_.empty() ? nullptr : &patterns_.back();
    const uint64_t length = last == nullptr ? 0 : std::max(last->length, phase(next) - phase(*last) + next.length);
    if (last == nullptr || last->stride != next.stride || phase(next) > phase(*last) + last->length ||
        (next.count > 1 && length > next.stride)) {
      patterns_.push_back(next);
      continue;
    }
    const FileOffset start = next.start - (phase(next) - phase(*last));
    const FileOffset last_start = std::max(last->piece(last->count - 1).first, start + (next.count - 1) * next.stride);
    last->start = std::min(last->start, start);
    last->length = length;
    last->count = next.count > 1 ? (last_start - last->start) / next.stride + 1 : 1;
  }
  patterns_.shrink_to_fit();
}

bool Cover::touches(const Cover& other) const {
  return std::ranges::any_of(patterns_, [&](const Pattern& own) {
    return std::ranges::any_of(other.patterns_, [&](const Pattern& pattern) { return own.touches(pattern); });
  });
}

}  // namespace pmembb
