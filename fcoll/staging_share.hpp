#pragma once

#include <functional>
#include <span>

#include "logstore/file/buffered_file.hpp"

namespace pmembb {

// Keeps one process's bursts to its share of the node's staging window, by draining their dense parts. The share grows
// only while the data is too sparse to drain well, and never takes memory that the job may need. Not thread-safe.
class StagingShare {
 public:
  struct Burst {
    BufferedFile* file;
    FileLog log;
  };

  StagingShare(Pool& pool, uint32_t ranks_on_node) : pool_(pool), ranks_on_node_(ranks_on_node) {}

  // Counts a segment that is about to be taken. False if `make_room` must come first.
  bool admit() { return ++held_at_most_ <= share_; }
  // `bursts` are all of this process's. A file that cannot be drained keeps that failure for its sync or close.
  void make_room(std::span<const Burst> bursts);
  // For when the process has no bursts left.
  void reset() { held_at_most_ = share_ = 0; }

 private:
  struct Holdings {
    uint64_t own = 0;
    uint64_t node = 0;
  };

  Holdings count(std::span<const Burst> bursts) const;
  // In segments, of a window of `bytes` or as much of that as there is memory for.
  uint64_t share_of(uint64_t bytes, const Holdings& held);
  // False if it found nothing to write.
  static bool drain(std::span<const Burst> bursts, bool dense_only);

  Pool& pool_;
  const uint32_t ranks_on_node_;
  uint64_t window_ = 0;
  uint64_t share_ = 0;
  uint64_t held_at_most_ = 0;   // Counting is slow, so in between this only grows.
  uint64_t affordable_ = 0;     // By the node's memory,
  uint64_t affordable_at_ = 0;  // when that was last looked at.
};

}  // namespace pmembb
