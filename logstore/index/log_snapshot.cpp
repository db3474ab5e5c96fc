#include "logstore/index/log_snapshot.hpp"

#include <numeric>
#include <utility>

#include "base/error.hpp"

namespace pmembb {
namespace {

// The parts of a holder's table that hold all of its open segments, and all sealed ones that meet `extent`.
Steps find_in_zones(const Pool& pool, const Holder& holder, const Extent& extent, std::vector<Span>& spans) {
  const Geometry& geometry = holder.geometry(pool);
  spans.assign(1, {0, geometry.zone_count(Zone::kLevels - 1)});
  for (int level = Zone::kLevels - 1; level >= 0; --level) {
    std::vector<Span> next;
    for (const Span& span : spans) {
      std::vector<Zone> zones(span.end - span.first);
      holder.get(pool, geometry.zone(level, span.first), zones.data(), zones.size());
      co_await Steps::Pause();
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
}

// An entry's token is stored after its other words, and its seal after its summary. So what one read shows to be taken
// or sealed is whole in the next, unless records are freed between them.
void trust_only_what_both_show(std::span<const SegmentEntry> earlier, std::span<SegmentEntry> entries, uint64_t token) {
  for (size_t i = 0; i < entries.size(); ++i) {
    if (earlier[i].token != token) entries[i].token = 0;
    if (earlier[i].state != entries[i].state) entries[i].state = entries[i].state & ~SegmentState::kSealed;
  }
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

std::optional<LogSnapshot::Change> LogSnapshot::finish_poll() {
  holder_.wait();
  const bool gone = latest_.token != holder_.token && seen_.token != holder_.token;
  if (loaded_ && gone) return outdated_ = false, Change::kNone;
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
  return std::nullopt;
}

Steps LogSnapshot::read_table(const Scope& scope, Change& change) {
  const uint64_t epoch = seen_.epoch;
  const uint64_t token = seen_.token;
  for (Steps steps = read_steady_table(scope); steps.next();) co_await Steps::Pause();
  const bool freed = loaded_ && (seen_.epoch != epoch || seen_.token != token);
  loaded_ = true;
  outdated_ = false;
  fold(scope);
  change = freed ? Change::kRecordsFreed : Change::kSegmentsChanged;
}

Cover LogSnapshot::cover() const {
  if (!open_.empty()) return Cover(Extent{});
  if (folded_ != 0) return cover_;
  std::vector<Pattern> patterns(items_.size());
  std::ranges::transform(items_, patterns.begin(), [](const Item& item) { return Cover::pattern_of(item.entry); });
  return Cover(std::move(patterns));
}

bool LogSnapshot::fold(const Scope& scope) {
  if (!partial_ || folded_ != 0 || items_.size() - open_.size() <= scope.most) return false;
  std::vector<Pattern> patterns;
  std::vector<Item> open_items;
  for (const Item& item : items_) {
    const bool open = std::ranges::binary_search(open_, &item - items_.data());
    open ? open_items.push_back(item) : patterns.push_back(Cover::pattern_of(item.entry));
  }
  Cover cover(std::move(patterns));
  if (cover.touches(scope.focus)) return false;
  cover_ = std::move(cover);
  folded_ = items_.size() - open_.size();
  items_ = std::move(open_items);
  std::iota(open_.begin(), open_.end(), 0);
  return true;
}

Steps LogSnapshot::read_items(const Scope& scope, bool growing) {
  const Geometry& geometry = holder_.geometry(*pool_);
  Word in_use;
  holder_.get(*pool_, Geometry::kState + offsetof(PoolState, segments_in_use), &in_use);
  co_await Steps::Pause();
  holder_.wait();
  table_size_ = std::min<uint64_t>(in_use, geometry.segment_count);
  partial_ = table_size_ > scope.most && !scope.extent.covers(Extent{});

  std::vector<Span> spans(1, Span{0, table_size_});
  if (partial_) {
    for (Steps steps = find_in_zones(*pool_, holder_, scope.extent, spans); steps.next();) co_await Steps::Pause();
  }
  for (const Span& span : spans) {
    std::vector<SegmentEntry> earlier;
    std::vector<SegmentEntry> entries;
    for (int reads = growing ? 2 : 1; reads > 0; --reads) {
      earlier = std::exchange(entries, std::vector<SegmentEntry>(span.end - span.first));
      holder_.get(*pool_, geometry.entry(span.first), entries.data(), entries.size());
      co_await Steps::Pause();
      holder_.wait();
    }
    if (growing) trust_only_what_both_show(earlier, entries, holder_.token);
    keep_items(scope, span.first, entries);
  }
  items_.shrink_to_fit();
}

void LogSnapshot::keep_items(const Scope& scope, uint32_t first, std::span<const SegmentEntry> entries) {
  for (uint32_t index = 0; index < entries.size(); ++index) {
    const SegmentEntry& entry = entries[index];
    const bool open = !SegmentState{entry.state}.sealed();
    if (entry.token != holder_.token || (partial_ && !open && !scope.extent.meets({entry.first, entry.end}))) continue;
    if (open) open_.push_back(items_.size());
    items_.push_back({first + index, entry});
  }
}

bool LogSnapshot::same_epoch() {
  holder_.wait();
  return latest_.token == seen_.token && latest_.epoch == seen_.epoch;
}

// Busy writers change the version more often than a round trip takes, so waiting for a steady one could last for ever.
// If only they have disturbed the first try, the next reads the table in a way that allows for them. The version that
// it starts from was read after its epoch: if it is even, the freeing that began the epoch is over.
Steps LogSnapshot::read_steady_table(const Scope& scope) {
  uint64_t waiting_since = 0;
  outdated_ = true;  // Until this has succeeded.
  for (bool growing = false;; pool_->pause()) {
    seen_ = latest_;
    items_.clear();
    open_.clear();
    folded_ = 0;
    if (seen_.token != holder_.token) {
      seen_.writers = 0;
      seen_.bounds = kNowhere;
      partial_ = false;
      co_return;
    }
    const bool at_rest = seen_.version % 2 == 0 && seen_.epoch % 2 == 0;
    if (at_rest) {
      for (Steps steps = read_items(scope, growing); steps.next();) co_await Steps::Pause();
      waiting_since = 0;
    } else if (waiting_since == 0) {
      waiting_since = nanoseconds();
    } else if (nanoseconds() - waiting_since > scope.patience) {
      throw InterruptedLog();
    } else if (holder_.remote == nullptr && seen_.version % 2 != 0) {
      FileLog(*pool_, holder_.slot, holder_.token).finish_interrupted_change();
    }
    get_polled();
    co_await Steps::Pause();
    const bool allowed_for_growth = std::exchange(growing, same_epoch());
    if (!at_rest || !growing) continue;
    if (latest_.version == seen_.version) {
      seen_ = latest_;  // Its count of writers was read after the version that covers it.
      co_return;
    }
    if (!allowed_for_growth || latest_.version % 2 != 0) continue;
    // Bounds read after an even version cover what was sealed meanwhile. The old version makes the next poll look
    // again.
    get_polled();
    co_await Steps::Pause();
    growing = same_epoch();
    seen_.bounds = latest_.bounds;
    if (growing) co_return;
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
