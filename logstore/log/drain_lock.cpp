#include "logstore/log/drain_lock.hpp"

namespace pmembb {

std::optional<DrainLock> DrainLock::try_take(const FileLog& log, bool urgent) {
  const bool taken = log.pool().locks().try_lock_drain(log.name());
  if (log.exists()) {
    if (urgent) log.entry().drain_wanted = taken ? 0 : 1;
    if (taken) log.set_joint_flag(FileEntry::kFrozen, false);  // Whoever froze it has died.
  }
  return taken ? std::optional(DrainLock(log)) : std::nullopt;
}

std::optional<DrainLock> DrainLock::take_within(const FileLog& log, uint64_t patience) {
  for (const uint64_t start = nanoseconds();; log.pool().pause()) {
    auto lock = try_take(log, true);
    if (lock || nanoseconds() - start > patience) return lock;
  }
}

std::optional<DrainLock> DrainLock::take_unless_wanted(const FileLog& log) {
  // A process that is still waiting asks again. One that has died does not.
  Word& wanted = log.entry().drain_wanted;
  return wanted != 0 && wanted.replace(1, 0) ? std::nullopt : try_take(log, false);
}

DrainLock DrainLock::take(const FileLog& log) { return take_within(log, UINT64_MAX).value(); }

}  // namespace pmembb
