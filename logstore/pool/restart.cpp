#include "logstore/pool/restart.hpp"

#include <cstring>

#include "logstore/pool/segment.hpp"
#include "logstore/pool/zones.hpp"

namespace pmembb {

void restart(Pool& pool, uint64_t boot) {
  PoolState& state = pool.state();
  const Geometry& geometry = pool.geometry();
  const bool rebooted = state.boot != boot;
  pool.medium().persist(pool.at<PoolHeader>(LogOffset{0}));  // Whoever wrote it may have died before doing so.

  state.files_in_use = 0;
  for (uint32_t slot = 0; slot < geometry.file_count; ++slot) {
    FileEntry& entry = pool.file_entry(slot);
    if (entry.token == 0) continue;
    state.files_in_use = slot + 1;
    entry.polled.token = entry.token;
    if (rebooted) {
      entry.rebooted = 1;
      pool.medium().flush(&entry, sizeof entry);
    }
  }

  Stamp latest = nanoseconds(CLOCK_REALTIME);
  state.segments_in_use = 0;
  for (uint32_t index = 0; index < geometry.segment_count; ++index) {
    Segment segment(pool, index);
    if (segment.entry().holds_cache()) {
      state.segments_in_use = index + 1;
      state.cache.raise(PoolState::kCacheIsUsed);
    }
    if (segment.entry().token == 0 && segment.entry().token.valid()) continue;
    state.segments_in_use = index + 1;
    if (index % 16 == 15) pool.file().show_progress();
    if (rebooted) segment.drop_torn_tail();
    latest = std::max(latest, segment.latest_stamp());
  }

  rebuild_zones(pool);
  state.lowest_free = 0;
  state.clock_offset = 0;
  pool.clock().raise(latest);
  state.last_generation = 0;
  state.stamp_bound = 0;
  state.drain_clock = 0;
  if (rebooted) {
    // Space that was reserved and never written may be gone.
    std::memset(pool.address(geometry.backing), 0, divide_up(geometry.size, kHugePage));
    pool.medium().fence();  // The shortened segments before the word that says they need no second look.
    state.boot = boot;
    pool.medium().persist(state.boot);
  }
}

}  // namespace pmembb
