#pragma once

#include <coroutine>
#include <utility>

namespace pmembb {

// Work that pauses, with `co_await Steps::Pause()`, wherever it is about to wait for another node. Taking turns between
// several makes their round trips overlap. It begins at the first `next`, which also throws whatever the work does.
class Steps {
 public:
  using Pause = std::suspend_always;

  struct promise_type {  // NOLINT(readability-identifier-naming)
    Steps get_return_object() { return Steps(std::coroutine_handle<promise_type>::from_promise(*this)); }
    Pause initial_suspend() { return {}; }
    Pause final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { throw; }
  };

  Steps(Steps&& other) noexcept : work_(std::exchange(other.work_, nullptr)) {}
  ~Steps() {
    if (work_) work_.destroy();
  }

  // Runs to the next pause. False once the work has ended.
  bool next() {
    if (!work_.done()) work_.resume();
    return !work_.done();
  }

 private:
  explicit Steps(std::coroutine_handle<> work) : work_(work) {}

  std::coroutine_handle<> work_;
};

}  // namespace pmembb
