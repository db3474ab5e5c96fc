#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <vector>

#include "logstore/index/extent_index.hpp"
#include "logstore/index/log_snapshot.hpp"

namespace pmembb {

// Logged bytes that are the latest for their place in the file.
struct Piece {
  FileOffset offset;
  uint32_t length;
  uint32_t segment;   // For `FileIndex::segment`.
  uint32_t position;  // In the segment.
  uint32_t record;

  FileOffset end() const { return offset + length; }
};

struct Resolution {
  std::vector<Piece> pieces;  // Sorted and disjoint.
  FileOffset end = 0;         // How far they account for. Short of the extent that was asked for if there are many.
  bool contested = false;     // Some of them hide older bytes.
};

// Part of a run on this node that no other record overlaps, so that its bytes can be read without resolving.
class Lane {
 public:
  Lane() = default;
  Lane(const Run& run, const Extent& extent, const std::byte* payload)
      : run_(run), extent_(extent), payload_(payload) {}

  uint32_t segment() const { return run_.segment; }

  // Null unless all of `wanted` lies in one stretch of the lane.
  const std::byte* find(const Extent& wanted) {
    if (wanted.first < extent_.first || wanted.end > extent_.end) return nullptr;
    const uint64_t distance = wanted.first - run_.start;
    if (run_.contiguous()) return payload_ + run_.position + distance;
    if (distance != next_ * run_.stride) next_ = distance / run_.stride;
    const uint64_t within = distance - next_ * run_.stride;
    return within + wanted.size() > run_.length ? nullptr : payload_ + run_.position_of(next_++) + within;
  }

 private:
  Run run_;
  Extent extent_{0, 0};
  const std::byte* payload_ = nullptr;
  uint64_t next_ = 0;  // The piece after the last one found.
};

// What a file's logs hold, on any number of nodes, as of the last refresh. It starts from one summary a segment, and
// reads a segment's records only if they are irregular and someone asks for their range. Not thread-safe.
//
// Log space is reused under the index's feet. So what it says, and bytes copied on its word, count only if `validate`
// succeeds afterwards or the holders' drain locks are held.
class FileIndex {
 public:
  struct IndexedSegment {
    uint32_t snapshot;
    uint32_t index;
    uint64_t generation;
    const std::byte* payload;  // Null on another node.
    FileOffset freed_below;
    FileOffset written_below;
    bool size_recorded;
    bool damaged;
    bool sealed = false;
    uint32_t records = 0;
    uint32_t records_indexed = 0;
    uint32_t payload_end = 0;  // Of the records indexed.
    Run growing;               // An open segment's last run, which is not in the tree yet.
  };

  // This many summaries take about 4 MiB. A pool of under 512 MiB has a budget in proportion.
  static constexpr uint64_t kBudget = 8192;

  explicit FileIndex(Pool& pool, uint64_t budget = kBudget)
      : pool_(pool),
        budget_(std::min(budget, pool.geometry().size / (64 * kKiB))),
        run_budget_(std::min(4 * budget, pool.geometry().size / (64 * kKiB))) {}

  // Returns whether they differ from before, and then the next refresh must be of `kAll`.
  bool set_holders(std::span<const Holder> holders);

  // Where the holders' tables exceed the budget, the index knows only the bounds and what meets its scope, which at
  // first is everything. Where many holders interleave there, it knows only those that may have bytes in its focus.
  // Both of these return whether a refresh must follow. They and the next are in scope.cpp.
  bool set_scope(const Extent& scope, const Extent& focus = {});
  // Moves the focus to `wanted`, and the scope, if it lacks that, to a window around it which suits the budget.
  bool focus(const Extent& wanted) { return partial_ ? move_focus(wanted) : (focused_ = wanted, false); }
  // The front of `extent`, in the scope, that can be the focus within the budget. It ends at a multiple of `unit`.
  Extent affordable_part(const Extent& extent, uint64_t unit) const;

  // Writes that form no pattern cost a run each, and those of a whole job may not fit in one process.
  // Reads the records that meet `extent`. False, perhaps before the end, if that makes the index too large to keep.
  bool fits(const Extent& extent) { return fits(extent, 64 * run_budget_); }
  // For logs that are frozen: reads the records of the focus. If there are many, it keeps no others from now on.
  void load_scope();

  // From now on, a refresh throws InterruptedLog if a log stays in the middle of a step for a second.
  void limit_patience() { patience_ = kSecond; }

  // Each includes those before it. The first is of the holders that a new scope or focus needs.
  enum class Poll { kOutdated, kThisNode, kWriters, kAll };
  // Returns whether records have been freed on another node.
  bool refresh(Poll poll) { return (poll == Poll::kAll || !current(poll)) && update(poll); }
  bool validate();
  // For after a failure, which may have left parts of it half read. The next refresh starts afresh.
  void distrust() { stale_ = true; }

  // Hides what a truncation to `size` has removed from files that were closed before it.
  void limit_to_file_size(FileOffset size) { file_size_limit_ = size; }

  // With `by_record`, each piece is part of one record, which it names.
  void resolve(const Extent& extent, Resolution& resolution, bool by_record = false);

  // Where the latest bytes of `extent` are, if they follow earlier reads along a run on this node. They count only if
  // `validate_followed` succeeds afterwards.
  const std::byte* follow(const Extent& extent) { return lane_.find(extent); }
  bool validate_followed() const { return snapshots_[segments_[lane_.segment()].snapshot].nothing_freed(); }
  // Tells the index of a read that this one piece served, from which it learns what to follow.
  void note_read(const Piece& piece);

  bool empty() const { return bounds_.empty(); }
  const Extent& bounds() const { return bounds_; }
  // The first offset at or after `offset` that may be logged.
  FileOffset next_logged(FileOffset offset);
  // Whether any byte of a holder's log is in another's too. Logs that do not fit are taken to overlap.
  bool overlaps_others(const Holder& holder);

  const std::vector<LogSnapshot>& snapshots() const { return snapshots_; }
  const IndexedSegment& segment(uint32_t segment) const { return segments_[segment]; }
  const Holder& holder_of(uint32_t segment) const { return snapshots_[segments_[segment].snapshot].holder(); }
  // Notes that bytes have been copied from a segment, for `validate`.
  void depend_on(uint32_t segment);
  // Changes when segment numbers lose their meaning.
  uint64_t edition() const { return edition_; }
  Pool& pool() const { return pool_; }
  size_t memory() const { return runs_.memory() + segments_.capacity() * sizeof(IndexedSegment); }

 private:
  bool current(Poll poll) const {
    return !stale_ && !refocused_ && std::ranges::all_of(snapshots_, [&](const LogSnapshot& snapshot) {
      if (snapshot.holder().remote == nullptr) return snapshot.unchanged();
      return poll != Poll::kWriters || !snapshot.has_writers();
    });
  }
  Extent indexed() const { return partial_ ? scope_ : Extent{}; }
  Extent known() const { return folded_ ? scope_ & focused_ : indexed(); }
  LogSnapshot::Scope scope_of_each() const { return {scope_, focus_, budget_ / snapshots_.size(), patience_}; }
  bool move_focus(const Extent& wanted);
  bool unfold(Cover focus);
  Extent window_around(const Extent& wanted);
  bool update(Poll poll);
  LogSnapshot::Change poll(Poll poll, bool& freed_remotely);
  void finish_polls(std::span<LogSnapshot* const> polled, std::span<LogSnapshot::Change> changes);
  void clear();
  void absorb(uint32_t snapshot, const LogSnapshot::Item& item);
  void index_records(uint32_t segment);
  bool is_sound(uint32_t segment, const Record& record);
  void find_repeated(uint32_t segment, std::span<const Record> records);
  std::span<const Record> read_records(uint32_t segment, uint32_t first, uint32_t end);
  bool payload_valid(uint32_t segment, const Record& record);
  void insert(const Run& run);
  void insert_grown(const Run& run);
  bool fits(const Extent& extent, uint64_t most_runs) {
    return runs_.size() + unread_records_ <= most_runs || (find(extent, most_runs), runs_.size() <= most_runs);
  }
  void find(const Extent& extent, uint64_t most_runs = UINT64_MAX);
  bool overlaps_others_within(const Holder& holder, const Extent& extent);

  // In resolve.cpp.
  Extent visible(const Run& run) const;
  void list_pieces(const Extent& extent, bool by_record, std::vector<Piece>& pieces);
  void resolve_within(const Extent& wanted, Resolution& resolution, bool by_record);
  void keep_latest(std::vector<Piece>& pieces);
  void erase_hidden_runs(const Extent& extent, const std::vector<Piece>& winners);
  void erase_runs_hidden_beyond(const Extent& extent);
  void read_stamps(std::span<const Piece> pieces);
  size_t fetch_stamps(std::span<const Piece> pieces, std::span<const uint32_t> wanted);

  Pool& pool_;
  const uint64_t budget_;
  const uint64_t run_budget_;  // For writes that form no pattern.
  uint64_t patience_ = UINT64_MAX;
  Extent scope_;
  Extent focused_;
  Cover focus_{focused_};  // The same as of the last change that mattered, or more of a scatter.
  bool folded_ = false;    // Some holder is.
  bool refocused_ = false;
  bool shrunk_ = false;  // Holders have been folded whose segments are still in the index.
  uint64_t widest_window_ = kEndOfLog;
  bool partial_ = false;
  bool confined_ = false;        // To the scope, however short the tables are.
  uint64_t unread_records_ = 0;  // Behind placeholders.
  FileOffset file_size_limit_ = kEndOfLog;
  std::vector<LogSnapshot> snapshots_;
  std::vector<uint32_t> dependencies_;  // Snapshots.
  bool stale_ = false;
  uint64_t edition_ = 0;

  std::vector<IndexedSegment> segments_;
  absl::flat_hash_map<uint64_t, uint32_t> segment_numbers_;  // By snapshot and index.
  std::vector<uint32_t> open_segments_;
  ExtentIndex runs_;
  Extent bounds_ = kNowhere;
  uint64_t crowd_ = 0;  // So many runs were left at one place after the last search for hidden ones.
  Lane lane_;
  Piece last_read_{};
  uint32_t reads_in_a_row_ = 0;

  // Scratch space.
  std::vector<LogSnapshot*> polled_;
  std::vector<LogSnapshot::Change> changes_;
  std::vector<Run*> found_;
  std::vector<Record> records_;
  std::vector<Piece> spare_pieces_;
  std::vector<Stamp> stamps_;  // Of the pieces being resolved.
  std::vector<bool> repeated_;
};

}  // namespace pmembb
