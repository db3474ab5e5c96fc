#include "base/worker.hpp"

#include <condition_variable>
#include <thread>

#include "base/signals.hpp"

namespace pmembb {

struct Worker::Thread {
  std::thread thread;
  std::condition_variable woken;
};

Worker::Worker() : thread_(std::make_unique<Thread>()) {}
Worker::~Worker() = default;

void Worker::start(const char* name, std::function<void()> work) {
  if (thread_->thread.joinable()) return;
  const SignalsBlocked blocked;
  thread_->thread = std::thread([name, work = std::move(work)] {
    pthread_setname_np(pthread_self(), name);
    work();
  });
}

void Worker::sleep(std::unique_lock<std::mutex>& lock, uint64_t limit) {
  if (limit == kForever) return thread_->woken.wait(lock);
  thread_->woken.wait_for(lock, std::chrono::nanoseconds(limit));
}

void Worker::wake() { thread_->woken.notify_one(); }

void Worker::join() {
  wake();
  if (thread_->thread.joinable()) thread_->thread.join();
}

}  // namespace pmembb
