#pragma once

#include "base/worker.hpp"
#include "fcoll/holders.hpp"

namespace pmembb {

// The agent's thread that has parity computed while the program is writing, so that a sync or close has only the rest
// to do. Whatever fails here is left to those. Thread-safe.
class ParityBehind {
 public:
  explicit ParityBehind(Holders& holders) : holders_(holders) {}
  ~ParityBehind();

  // Says that the file's log has grown.
  void notify(const std::shared_ptr<BufferedFile>& file);

 private:
  void run();

  Holders& holders_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<BufferedFile>> files_;
  bool stopping_ = false;
  Worker worker_;
};

// Notes in the members of this job's sets that the job is still running, and returns whether there are any. A node that
// is lost takes with it the record of its changes to the real file, so recovery must know until when it may have made
// some.
bool note_signs_of_life(Pool& pool);

}  // namespace pmembb
