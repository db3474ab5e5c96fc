#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "base/worker.hpp"
#include "logstore/file/buffered_file.hpp"

namespace pmembb {

// The thread that feeds real files behind the program. It starts with its first task, never calls MPI, and sleeps when
// it has none. Thread-safe.
class BackgroundDrain {
 public:
  enum class Goal {
    kKeepUp,  // The program is writing: write what is dense, and the rest once it pauses.
    kFinish,  // Write everything now.
  };

  ~BackgroundDrain() { stop(); }

  // `rate` caps the node's bytes a second, unless it is 0.
  void start(const std::shared_ptr<BufferedFile>& file, Goal goal, uint64_t rate);
  void set_rate(const BufferedFile& file, uint64_t rate);
  void cancel(const BufferedFile& file);
  // Returns once the thread has ended, in the middle of a file if need be.
  void stop();

 private:
  struct Task {
    std::shared_ptr<BufferedFile> file;
    Goal goal = Goal::kKeepUp;
    uint64_t rate = 0;
    uint64_t request = 0;   // Tells a new request from the one that is being served.
    uint64_t due = 0;       // When to look at it next.
    uint64_t progress = 0;  // A digest of the writers' progress when it was last looked at,
    uint64_t since = 0;     // and when that changed.
  };

  void run();
  // Returns whether the task is done, and otherwise updates it.
  bool serve(Task& task);
  bool pace(const Task& task, const FileLog& log, uint64_t bytes);

  std::mutex mutex_;
  std::map<const BufferedFile*, Task> tasks_;
  uint64_t requests_ = 0;
  bool stopping_ = false;
  Worker worker_;
};

}  // namespace pmembb
