#include "fcoll/parity_behind.hpp"

#include "fcoll/protection.hpp"
#include "logstore/log/membership.hpp"

namespace pmembb {

ParityBehind::~ParityBehind() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  worker_.join();
}

void ParityBehind::notify(const std::shared_ptr<BufferedFile>& file) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(files_, file) == 0) files_.push_back(file);
  worker_.start("pmembb-parity", [this] { run(); });
  worker_.wake();
}

void ParityBehind::run() {
  for (std::unique_lock lock(mutex_); !stopping_;) {
    if (files_.empty()) worker_.sleep(lock);
    const std::vector<std::shared_ptr<BufferedFile>> files = std::exchange(files_, {});
    lock.unlock();
    for (const auto& file : files) {
      failure_of([&] {
        if (const auto log = file->log(); log && log->is_member())
          protect_behind(holders_, *file, Membership(*log).read());
      });
    }
    lock.lock();
  }
}

bool note_signs_of_life(Pool& pool) {
  if (!pool.has_members() || !pool.job_alive(pool.job())) return false;
  bool any = false;
  for (const FileLog& log : FileLog::all(pool)) {
    if (!log.is_member() || log.entry().job != pool.job()) continue;
    any = true;
    // A job that has ended cleanly leaves 0 here.
    Word& latest = log.entry().own_change_began;
    const uint64_t before = latest;
    const uint64_t now = nanoseconds(CLOCK_REALTIME);
    if (before != 0 && now - before > kSecond && latest.replace(before, now)) pool.medium().persist(latest);
  }
  return any;
}

}  // namespace pmembb
