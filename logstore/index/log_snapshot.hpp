#pragma once

#include <optional>
#include <vector>

#include "logstore/index/cover.hpp"
#include "logstore/index/steps.hpp"
#include "logstore/log/holder.hpp"
#include "logstore/pool/zones.hpp"

namespace pmembb {

// A copy of the table entries of one holder's segments, with every write that had returned when it was begun. It is
// taken with reads alone: the holder takes no part, and need not stop writing. Polling is split in steps, so that the
// round trips to several holders overlap. Not thread-safe.
class LogSnapshot {
 public:
  struct Item {
    uint32_t index;
    SegmentEntry entry;
  };

  // In rising order of the work that they cause.
  enum class Change { kNone, kRecordsAdded, kSegmentsChanged, kRecordsFreed };

  LogSnapshot(Pool& pool, const Holder& holder) : pool_(&pool), holder_(holder) {}

  const Holder& holder() const { return holder_; }
  const std::vector<Item>& items() const { return items_; }
  const std::vector<uint32_t>& open_items() const { return open_; }
  // Without writers a log changes only together with its node's change count, so there is no need to poll it.
  bool has_writers() const { return seen_.writers != 0; }

  // Of all the sealed segments, copied or not.
  Extent bounds() const { return seen_.bounds.extent(); }
  bool empty() const { return items_.empty() && bounds().empty(); }

  // A table of more than `most` entries is copied in part: the open segments, and the sealed ones that meet `extent`.
  // If those are still too many, and none is in `focus`, the copy is folded: it keeps only a cover of them.
  struct Scope {
    Extent extent;
    const Cover& focus;
    uint64_t most = 0;
    // How long to wait for a log that is in the middle of a step, before throwing InterruptedLog.
    uint64_t patience = UINT64_MAX;
  };
  bool partial() const { return partial_; }
  uint32_t table_size() const { return table_size_; }
  // The next poll has another scope.
  void rescope() { outdated_ = outdated_ || partial_; }

  bool outdated() const { return outdated_; }

  // How many entries it has left out by folding.
  uint32_t folded() const { return folded_; }
  // Of the sealed segments in its scope, and the open ones as if they were anywhere.
  Cover cover() const;
  bool hides(const Cover& wanted) const { return folded_ != 0 && cover_.touches(wanted); }
  // Returns whether it has.
  bool fold(const Scope& scope);

  void start_poll();
  // Nothing if the table must be read. That then says in `change` what it has found.
  std::optional<Change> finish_poll();
  Steps read_table(const Scope& scope, Change& change);

  // Whether any record has been freed since the last poll.
  void start_check();
  bool finish_check();

  // The same check in one step, for a holder on this node.
  bool nothing_freed() const {
    std::atomic_thread_fence(std::memory_order_acquire);
    const FileEntry::Polled& polled = pool_->file_entry(holder_.slot).polled;
    return polled.token == seen_.token && polled.epoch == seen_.epoch;
  }

  // For a holder on this node: whether a poll would find nothing.
  bool unchanged() const {
    const FileEntry::Polled& polled = pool_->file_entry(holder_.slot).polled;
    if (polled.version != seen_.version || polled.token != seen_.token || polled.epoch != seen_.epoch) return false;
    return std::ranges::all_of(
        open_, [&](uint32_t item) { return pool_->segment(items_[item].index).state == items_[item].entry.state; });
  }

 private:
  void get_polled();
  Steps read_steady_table(const Scope& scope);
  Steps read_items(const Scope& scope, bool growing);
  void keep_items(const Scope& scope, uint32_t first, std::span<const SegmentEntry> entries);
  // Waits for `get_polled`.
  bool same_epoch();

  Pool* pool_;
  Holder holder_;
  bool loaded_ = false;
  uint32_t table_size_ = 0;
  bool partial_ = false;
  bool outdated_ = false;
  uint32_t folded_ = 0;
  Cover cover_;  // Of what is folded.
  FileEntry::Polled seen_;
  FileEntry::Polled latest_;
  std::vector<Item> items_;
  std::vector<uint32_t> open_;  // Indexes into `items_`.
  std::vector<SegmentEntry> table_;
};

}  // namespace pmembb
