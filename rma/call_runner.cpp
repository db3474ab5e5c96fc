#include "rma/call_runner.hpp"

#include "base/error.hpp"

namespace pmembb {

CallRunner::~CallRunner() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  worker_.join();
}

void CallRunner::add(Item call) {
  const std::lock_guard lock(mutex_);
  worker_.start("pmembb-calls", [this] { run(); });
  calls_.push_back(std::move(call));
  worker_.wake();
}

std::deque<CallRunner::Item> CallRunner::take_replies() {
  const std::lock_guard lock(mutex_);
  return std::exchange(replies_, {});
}

void CallRunner::run() {
  constexpr uint64_t kNever = Worker::kForever;
  uint64_t next_tick = kNever;
  for (std::unique_lock lock(mutex_); !stopping_;) {
    const uint64_t now = nanoseconds();
    if (!calls_.empty() && now < next_tick) {
      const Item call = std::move(calls_.front());
      calls_.pop_front();
      lock.unlock();
      Item reply = answer(call);
      lock.lock();
      next_tick = std::min(next_tick, now + kSecond);
      replies_.push_back(std::move(reply));
      on_reply_();
    } else if (now < next_tick) {
      worker_.sleep(lock, next_tick == kNever ? kNever : next_tick - now);
    } else {
      lock.unlock();
      bool again = true;
      failure_of([&] { again = service_.tick(); });
      next_tick = again ? nanoseconds() + kSecond : kNever;
      lock.lock();
    }
  }
}

CallRunner::Item CallRunner::answer(const Item& call) {
  Item reply{call.client};
  failure_of([&] {
    if (!call.bytes) return service_.part_with(call.client);
    reply.bytes = service_.call(call.client, *call.bytes);
  });
  return reply;
}

}  // namespace pmembb
