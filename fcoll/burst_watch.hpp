#pragma once

#include <map>

#include "logstore/file/buffered_file.hpp"

namespace pmembb {

// The agent's care for the bursts of its job, which it drains when the ranks have died or are stopped. Not thread-safe.
class BurstWatch {
 public:
  // The job was alive at `started_at`.
  BurstWatch(Pool& pool, uint64_t started_at) : pool_(pool), trusted_at_(started_at) {}

  void add(Descriptor file);
  bool empty() const { return held_.empty(); }
  // Drains what the ranks will not, and closes the files that have no burst log left.
  void look(bool any_rank_ended);
  // For when the job has ended.
  void finish();

 private:
  void look_after(BufferedFile& file, FileLog log, bool any_rank_ended);

  Pool& pool_;
  std::map<FileId, BufferedFile> held_;
  // When the job was last known to be alive, so that whatever had happened to its files was its own doing.
  uint64_t trusted_at_;
};

}  // namespace pmembb
