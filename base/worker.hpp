#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace pmembb {

// A thread that gets none of the program's signals, and sleeps until it is woken. Its owner guards it with a mutex.
class Worker {
 public:
  static constexpr uint64_t kForever = UINT64_MAX;

  Worker();
  ~Worker();

  // Does nothing if the thread is running. Throws if it cannot start.
  void start(const char* name, std::function<void()> work);
  // For the thread itself. It may return early. The limit is in nanoseconds.
  void sleep(std::unique_lock<std::mutex>& lock, uint64_t limit = kForever);
  void wake();
  // Wakes the thread and waits for its end. The caller does not hold the mutex.
  void join();

 private:
  struct Thread;

  std::unique_ptr<Thread> thread_;
};

}  // namespace pmembb
