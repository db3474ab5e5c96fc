// The part of FileLog that keeps what is not yet, or never will be, a part of the log proper.

#include "logstore/log/file_log.hpp"
#include "logstore/pool/zones.hpp"

namespace pmembb {

std::optional<Segment> FileLog::take_side_segment(uint64_t size, uint32_t kept_free) const {
  std::unique_lock lock(pool_->file(), std::defer_lock);
  if (failure_of([&] { lock.lock(); }) || pool_->free_segments(kept_free + 1) <= kept_free) return std::nullopt;
  const auto index = pool_->free_segment();
  if (!index || !pool_->back(pool_->geometry().payload(*index), size)) return std::nullopt;
  Segment segment(*pool_, *index);
  segment.take(side_token(token_));
  segment.seal(segment.state(), {});
  update_zones(*pool_, *index);
  lock.unlock();
  pool_->medium().persist(segment.entry());
  return segment;
}

void FileLog::release_side_segments(const std::function<bool(const Segment&)>& chosen) const {
  for (Segment& segment : side_segments()) {
    if (chosen(segment)) segment.release();
  }
  pool_->medium().fence();  // Before the log that explains them goes.
}

}  // namespace pmembb
