#include "logstore/index/log_snapshot.hpp"

#include <utility>

#include "base/error.hpp"

namespace pmembb {
namespace {

// The parts of a holder's table that hold all of its open segments, and all sealed ones that meet `extent`.
std::vector<Span> find_in_zones(const Pool& pool, const Holder& holder, const Extent& extent) {
  const Geometry& geometry = holder.geometry(pool);
  std::vector<Span> spans{{0, geometry.zone_count(Zone::kLevels - 1)}};
  for (int level = Zone::kLevels - 1; level >= 0; --level) {
    std::vector<Span> next;
    for (const Span& span : spans) {
      std::vector<Zone> zones(span.end - span.first);
      holder.get(pool, geometry.zone(level, span.first), zones.data(), zones.size());
      holder.wait();
      for (uint32_t index = span.first; index < span.end; ++index) {
        const Extent bounds = zones[index - span.first].extent();
        if (bounds.end != kOpenSegment.end && !bounds.meets(extent)) continue;
        const Span parts = below_zones(geometry, level, {index, index + 1});
        if (next.empty() || next.back().end != parts.first) next.push_back(parts);
        next.back().end = parts.end;
      }
    }
    spans = std::move(next);
  }
  return spans;
}

}  // namespace

void LogSnapshot::get_polled() {
  holder_.get(*pool_, holder_.geometry(*pool_).file(holder_.slot) + offsetof(FileEntry, polled), &latest_);
}

void LogSnapshot::start_poll() {
  get_polled();
  if (open_.empty()) return;
  const uint32_t first = items_[open_.front()].index;
  table_.resize(items_[open_.back()].index - first + 1);
  holder_.get(*pool_, holder_.geometry(*pool_).entry(first), table_.data(), table_.size());
}

LogSnapshot::Change LogSnapshot::finish_poll(const Scope& scope) {
  holder_.wait();
  const bool gone = latest_.token != holder_.token && seen_.token != holder_.token;
  if (loaded_ && gone) return Change::kNone;
  if (loaded_ && !outdated_ && latest_.token == seen_.token && latest_.version == seen_.version &&
      latest_.epoch == seen_.epoch) {
    Change change = Change::kNone;
    bool reused = false;
    for (const uint32_t item : open_) {
      SegmentEntry& known = items_[item].entry;
      const SegmentState state{table_[items_[item].index - items_[open_.front()].index].state};
      const SegmentState old{known.state};
      reused = reused || (state.bits ^ old.bits) >> SegmentState::kGenerationShift != 0;
      if (state.records() != old.records()) change = Change::kRecordsAdded;
      known.state = state.bits & ~SegmentState::kSealed;  // Its summary is not to be trusted until the version says so.
    }
    if (!reused) return change;
  }
  const FileEntry::Polled before = seen_;
  read_table(scope);
  const bool freed = loaded_ && (seen_.epoch != before.epoch || seen_.token != before.token);
  loaded_ = true;
  outdated_ = false;
  return freed ? Change::kRecordsFreed : Change::kSegmentsChanged;
}

std::vector<SegmentEntry> LogSnapshot::read_entries(const Span& span) {
  std::vector<SegmentEntry> entries(span.end - span.first);
  holder_.get(*pool_, holder_.geometry(*pool_).entry(span.first), entries.data(), entries.size());
  holder_.wait();
  return entries;
}

// An entry's token is stored after its other words, and its seal after its summary. So what one read shows to be taken
// or sealed is whole in the next, unless records are freed between them.
std::vector<SegmentEntry> LogSnapshot::read_growing_entries(const Span& span) {
  const std::vector<SegmentEntry> earlier = read_entries(span);
  std::vector<SegmentEntry> entries = read_entries(span);
  for (size_t i = 0; i < entries.size(); ++i) {
    if (earlier[i].token != holder_.token) entries[i].token = 0;
    if (earlier[i].state != entries[i].state) entries[i].state = entries[i].state & ~SegmentState::kSealed;
  }
  return entries;
}

void LogSnapshot::read_items(const Scope& scope, bool growing) {
  Word in_use;
  holder_.get(*pool_, Geometry::kState + offsetof(PoolState, segments_in_use), &in_use);
  holder_.wait();
  table_size_ = std::min<uint64_t>(in_use, holder_.geometry(*pool_).segment_count);
  partial_ = table_size_ > scope.most && !scope.extent.covers(Extent{});

  for (const Span& span : partial_ ? find_in_zones(*pool_, holder_, scope.extent) : std::vector{Span{0, table_size_}}) {
    const std::vector<SegmentEntry> entries = growing ? read_growing_entries(span) : read_entries(span);
    for (uint32_t index = span.first; index < span.end; ++index) {
      const SegmentEntry& entry = entries[index - span.first];
      const bool open = !SegmentState{entry.state}.sealed();
      if (entry.token != holder_.token || (partial_ && !open && !scope.extent.meets({entry.first, entry.end})))
        continue;
      if (open) open_.push_back(items_.size());
      items_.push_back({index, entry});
    }
  }
}

bool LogSnapshot::same_epoch() {
  get_polled();
  holder_.wait();
  return latest_.token == seen_.token && latest_.epoch == seen_.epoch;
}

// Busy writers change the version more often than a round trip takes, so waiting for a steady one could last for ever.
// If only they have disturbed the first try, the next reads the table in a way that allows for them. The version that
// it starts from was read after its epoch: if it is even, the freeing that began the epoch is over.
void LogSnapshot::read_table(const Scope& scope) {
  uint64_t waiting_since = 0;
  outdated_ = true;  // Until this has succeeded.
  for (bool growing = false;; pool_->pause()) {
    seen_ = latest_;
    items_.clear();
    open_.clear();
    if (seen_.token != holder_.token) {
      seen_.writers = 0;
      seen_.bounds = kNowhere;
      partial_ = false;
      return;
    }
    const bool at_rest = seen_.version % 2 == 0 && seen_.epoch % 2 == 0;
    if (at_rest) {
      read_items(scope, growing);
      waiting_since = 0;
    } else if (waiting_since == 0) {
      waiting_since = nanoseconds();
    } else if (nanoseconds() - waiting_since > scope.patience) {
      throw InterruptedLog();
    } else if (holder_.remote == nullptr && seen_.version % 2 != 0) {
      FileLog(*pool_, holder_.slot, holder_.token).finish_interrupted_change();
    }
    const bool allowed_for_growth = std::exchange(growing, same_epoch());
    if (!at_rest || !growing) continue;
    if (latest_.version == seen_.version) {
      seen_ = latest_;  // Its count of writers was read after the version that covers it.
      return;
    }
    if (!allowed_for_growth || latest_.version % 2 != 0) continue;
    // Bounds read after an even version cover what was sealed meanwhile. The old version makes the next poll look
    // again.
    growing = same_epoch();
    seen_.bounds = latest_.bounds;
    if (growing) return;
  }
}

void LogSnapshot::start_check() {
  // The caller's copies come before the epoch that shows them to be valid.
  std::atomic_thread_fence(std::memory_order_acquire);
  get_polled();
}

bool LogSnapshot::finish_check() {
  holder_.wait();
  return seen_.token != holder_.token || (latest_.token == seen_.token && latest_.epoch == seen_.epoch);
}

}  // namespace pmembb
