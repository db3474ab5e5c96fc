#include "logstore/log/drain_lock.hpp"

namespace pmembb {

std::optional<DrainLock> DrainLock::try_take(const FileLog& log, bool urgent) {
  const bool taken = log.pool().locks().try_lock_drain(log.name());
  if (log.exists()) {
    if (urgent) log.entry().drain_wanted = taken ? 0 : 1;
    if (taken) log.entry().frozen = 0;  // Whoever froze it has died.
  }
  return taken ? std::optional(DrainLock(log)) : std::nullopt;
}

std::optional<DrainLock> DrainLock::take_within(const FileLog& log, uint64_t patience) {
  for (const uint64_t start = nanoseconds();; log.pool().pause(true)) {
    auto lock = try_take(log, true);
    if (lock || nanoseconds() - start > patience) return lock;
  }
}

DrainLock DrainLock::take(const FileLog& log, bool urgent) {
  while (true) {
    if (auto lock = try_take(log, urgent)) return std::move(*lock);
    log.pool().pause();
  }
}

}  // namespace pmembb
