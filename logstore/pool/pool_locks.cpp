#include "logstore/pool/pool_locks.hpp"

#include "base/error.hpp"

namespace pmembb {

void PoolLocks::enter() {
  file_.share(kPresence);
  file_.share(job_name(job_));
}

// A pool is removed or rebuilt only when it has no user. One that is there before and after rules that out.
bool PoolLocks::enter_beside_another_job() {
  const std::optional<uint64_t> other = file_.find_held_elsewhere(kJobs, kNames);
  if (!other) return false;
  file_.share(kPresence);
  if (!file_.held_elsewhere(*other)) return false;
  file_.share(job_name(job_));
  return true;
}

void PoolLocks::leave() {
  file_.release(job_name(job_));
  file_.release(kPresence);
}

void PoolLocks::note_pages_pinned() {
  pages_pinned_ = true;
  file_.share(kPinnedPages);
}

void PoolLocks::register_user(const LogName& log) {
  file_.share(kUsers + log.token);
  const uint64_t gone = used_tokens_.at(log.slot).exchange(log.token);
  if (gone != 0 && gone != log.token) file_.release(kUsers + gone);
}

bool PoolLocks::has_user(const LogName& log) const {
  return used_tokens_.at(log.slot) == log.token || file_.held_elsewhere(kUsers + log.token);
}

void PoolLocks::set_open(uint64_t inode, bool open) {
  open ? file_.share(kInodes + inode % kNames) : file_.release(kInodes + inode % kNames);
}

bool PoolLocks::try_lock_drain(const LogName& log) {
  if (draining_.at(log.slot).exchange(true)) return false;
  bool owned = false;
  const auto failure = failure_of([&] { owned = file_.try_own(name_of(log, kDrain)); });
  draining_.at(log.slot) = owned;
  if (failure) throw Error(*failure);
  return owned;
}

void PoolLocks::unlock_drain(const LogName& log) {
  file_.release(name_of(log, kDrain));
  draining_.at(log.slot) = false;
}

bool PoolLocks::drain_locked(const LogName& log) const {
  return draining_.at(log.slot) || file_.held_elsewhere(name_of(log, kDrain));
}

bool PoolLocks::try_begin_helping(const LogName& log) {
  if (helping_.at(log.slot).exchange(true)) return false;
  if (!failure_of([&] { file_.share(name_of(log, kHelp)); })) return true;
  helping_.at(log.slot) = false;
  return false;
}

void PoolLocks::end_helping(const LogName& log) {
  file_.release(name_of(log, kHelp));
  helping_.at(log.slot) = false;
}

bool PoolLocks::anyone_helping(const LogName& log) const {
  return helping_.at(log.slot) || file_.held_elsewhere(name_of(log, kHelp));
}

bool PoolLocks::slot_busy(uint32_t slot) const {
  return draining_.at(slot) || helping_.at(slot) ||
         file_.find_held_elsewhere(name_of({slot, 0}, kChange), uint64_t{1} << kSlotShift).has_value();
}

}  // namespace pmembb
