#pragma once

#include "base/worker.hpp"
#include "fcoll/holders.hpp"

namespace pmembb {

// The agent's thread that feeds real files behind the program. It drains a log by itself if no other node holds the
// file, and otherwise leads a joint drain, unless another agent does. It starts with its first task, and sleeps when it
// has none. A task ends once its log's `background_requests` are met or cancelled. Thread-safe.
class BackgroundDrain {
 public:
  enum class Goal : uint64_t {
    kKeepUp,  // The program is writing: write what is dense, and the rest once it pauses.
    kFinish,  // Write everything now.
  };

  struct Order {
    Goal goal = Goal::kKeepUp;
    uint64_t rate = 0;  // Caps each node's bytes a second, unless it is 0.
    DrainHints hints;
  };

  explicit BackgroundDrain(Holders& holders) : holders_(holders) {}
  // Returns once the thread has ended, in the middle of a file if need be.
  ~BackgroundDrain();

  void start(const std::shared_ptr<BufferedFile>& file, const FileLog& log, const Order& order);
  void set_rate(const FileLog& log, uint64_t rate);

 private:
  struct Task {
    std::shared_ptr<BufferedFile> file;
    FileLog log;
    Order order;
    uint64_t number = 0;      // Tells a new order from the one that is being served.
    uint64_t due = 0;         // When to look at it next.
    uint64_t progress = 0;    // A digest of the writers' progress when it was last looked at,
    uint64_t since = 0;       // and when that changed.
    bool has_looked = false;  // At a change to the file that its log does not explain.
  };

  void run();
  // These return whether the task is done. Otherwise they say in it when to come back.
  bool attempt(Task& task);
  bool serve(Task& task);
  bool drain(Task& task, DrainLock lock, bool everything);
  // Nothing if the drain should give way.
  std::optional<uint64_t> rate_of(const Task& task, bool everything);

  Holders& holders_;
  std::mutex mutex_;
  std::map<uint64_t, Task> tasks_;  // By token.
  uint64_t orders_ = 0;
  bool stopping_ = false;
  Worker worker_;
};

}  // namespace pmembb
