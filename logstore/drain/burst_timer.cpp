#include "logstore/drain/burst_timer.hpp"

#include "logstore/drain/burst_drain.hpp"

namespace pmembb {
namespace {

// Writers that add nothing for a whole tick have paused.
constexpr uint64_t kTick = kSecond / 100;
// A program that writes again within this time finds its pages still there.
constexpr uint64_t kTrimDelay = 3 * kSecond;
constexpr uint64_t kKeptBytes = 40 * kMiB;

}  // namespace

BurstTimer::~BurstTimer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  worker_.join();
}

void BurstTimer::watch(const std::shared_ptr<BufferedFile>& file, const FileLog& log) {
  const std::lock_guard lock(mutex_);
  worker_.start("pmembb-bursts", [this] { run(); });
  watched_.try_emplace(log.token(), Watched{file, log}).first->second.renewed = true;
  if (!ticking_) worker_.wake();
}

void BurstTimer::run() {
  const auto has_work = [&] { return stopping_ || !watched_.empty(); };
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    ticking_ = !watched_.empty();
    if (!ticking_) {
      worker_.sleep(lock, kTrimDelay);
      if (has_work()) continue;
      lock.unlock();
      failure_of([&] { pool_.trim(kKeptBytes); });  // The memory goes with the job at the latest.
      lock.lock();
      while (!has_work()) worker_.sleep(lock);
      continue;
    }
    worker_.sleep(lock, kTick);
    for (auto next = watched_.begin(); next != watched_.end() && !stopping_;) {
      next->second.renewed = false;
      Watched watched = next->second;
      lock.unlock();
      bool done = false;
      failure_of([&] { done = serve(watched); });  // The file keeps a drain's failure for its next sync or close.
      lock.lock();
      next->second.progress = watched.progress;
      next = done && !next->second.renewed ? watched_.erase(next) : std::next(next);
    }
  }
}

bool BurstTimer::serve(Watched& watched) {
  const FileLog& log = watched.log;
  if (!log.live() || log.segments().empty()) return true;
  const uint64_t progress = log.progress();
  const bool paused = std::exchange(watched.progress, progress) == progress && holds_ == 0;
  const bool overdue = age_of(log) >= kLongestBurst;
  if (!paused && !overdue) return false;

  const auto lock = DrainLock::take_unless_wanted(log);
  if (!lock) return false;
  const auto file = watched.file.lock();
  if (!file || file->failure()) return true;
  const uint64_t intake = log.entry().intake;  // It grows with the first write after the drain has sealed the log.
  drain_bursts(*file, log, [&](const Extent&) {
    return !stopping_ && !log.drain_wanted() && (overdue || (log.entry().intake == intake && holds_ == 0));
  });
  if (log.exists() && log.entry().intake == intake) watched.progress = log.progress();
  return false;
}

}  // namespace pmembb
