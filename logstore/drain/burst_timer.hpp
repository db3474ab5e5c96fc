#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "base/worker.hpp"
#include "logstore/file/buffered_file.hpp"

namespace pmembb {

// The thread that drains the bursts which the program does not end itself: once the node's writers have paused, or
// have gone on for most of a second. Later it gives the pool's memory back. It never calls MPI, and sleeps while
// nothing is logged. Thread-safe.
class BurstTimer {
 public:
  // A burst's drain starts when its oldest record has this age.
  static constexpr uint64_t kLongestBurst = 7 * kSecond / 10;

  explicit BurstTimer(Pool& pool) : pool_(pool) {}
  ~BurstTimer();

  // To be called after taking a segment, and before writing to it. Throws if the thread cannot start.
  void watch(const std::shared_ptr<BufferedFile>& file, const FileLog& log);

  // While the program is in a call that will drain its bursts together with other ranks', a pause means nothing.
  void count_holds(int change) { holds_ += change; }

 private:
  struct Watched {
    std::weak_ptr<BufferedFile> file;
    FileLog log;
    uint64_t progress = 0;  // The log's, at the last tick.
    bool renewed = true;    // `watch` has been called since then.
  };

  void run();
  // Returns whether the log needs no more watching.
  bool serve(Watched& watched);

  Pool& pool_;
  std::atomic<int> holds_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::map<uint64_t, Watched> watched_;  // By token.
  bool ticking_ = false;
  Worker worker_;
};

}  // namespace pmembb
