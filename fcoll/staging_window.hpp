#pragma once

#include <span>

#include "logstore/file/buffered_file.hpp"

namespace pmembb {

// One process's part in keeping the node's bursts within a small window of memory, by draining their dense parts. The
// window grows only while the data is too sparse to drain well, and never takes memory that the job may need.
// Not thread-safe.
class StagingWindow {
 public:
  struct Burst {
    BufferedFile* file;
    FileLog log;
  };

  StagingWindow(Pool& pool, uint32_t ranks_on_node) : pool_(pool), ranks_on_node_(ranks_on_node) {}

  // For a process that is about to take a segment. `bursts` are all of its own. A file that cannot be drained keeps
  // that failure for its sync or close.
  void make_room(std::span<const Burst> bursts);
  // For when the process has no bursts left.
  void reset() { sparse_ = false; }

 private:
  struct Holdings {
    uint64_t bytes = 0;         // Of the node's segments.
    bool someone_lags = false;  // A rank of the node holds less than half of what this one does.
  };

  Holdings count(std::span<const Burst> bursts) const;
  uint64_t affordable(uint64_t held);
  static void drain(std::span<const Burst> bursts, bool dense_only);

  Pool& pool_;
  const uint32_t ranks_on_node_;
  uint64_t segments_taken_ = 0;
  uint64_t next_try_ = 0;       // The holdings at which to look for dense parts again.
  uint64_t sampled_at_ = 0;     // The holdings at which they were last found not to be mostly overwritten.
  bool sparse_ = false;         // Waiting for other ranks has not filled the gaps.
  uint64_t affordable_ = 0;     // By the node's memory,
  uint64_t affordable_at_ = 0;  // when that was last looked at.
};

}  // namespace pmembb
