#pragma once

#include "logstore/log/file_log.hpp"

namespace pmembb {

// The right to drain a file's log on this node, and to free its records. It ends with its holder's process.
class DrainLock {
 public:
  // `urgent` asks a background drain that holds the lock to give way.
  static std::optional<DrainLock> try_take(const FileLog& log, bool urgent);
  // For a drain behind the program, which leaves the lock to whoever waits for it.
  static std::optional<DrainLock> take_unless_wanted(const FileLog& log);
  static DrainLock take(const FileLog& log);
  // Gives up after `patience`.
  static std::optional<DrainLock> take_within(const FileLog& log, uint64_t patience);

 private:
  struct Unlock {
    LogName log;
    void operator()(PoolLocks* locks) const { locks->unlock_drain(log); }
  };

  explicit DrainLock(const FileLog& log) : locks_(&log.pool().locks(), Unlock{log.name()}) {}

  std::unique_ptr<PoolLocks, Unlock> locks_;
};

}  // namespace pmembb
