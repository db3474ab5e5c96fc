#include "logstore/index/file_index.hpp"

#include <set>
#include <utility>

namespace pmembb {

using Change = LogSnapshot::Change;

bool FileIndex::set_holders(std::span<const Holder> holders) {
  std::set<Holder> before;
  for (const LogSnapshot& snapshot : snapshots_) before.insert(snapshot.holder());
  const auto is_old = [&](const Holder& holder) { return before.contains(holder); };
  const bool only_added = std::cmp_equal(std::ranges::count_if(holders, is_old), snapshots_.size());
  if (only_added && holders.size() == snapshots_.size()) return false;
  if (!only_added) {
    snapshots_.clear();
    before.clear();
    clear();
  }
  for (const Holder& holder : holders) {
    if (!is_old(holder) && holder.slot < holder.geometry(pool_).file_count) snapshots_.emplace_back(pool_, holder);
  }
  return true;
}

void FileIndex::clear() {
  segments_.clear();
  segment_numbers_.clear();
  open_segments_.clear();
  dependencies_.clear();
  runs_.clear();
  unread_records_ = 0;
  crowd_ = 0;
  lane_ = {};
  bounds_ = kNowhere;
  stale_ = false;
  ++edition_;
}

bool FileIndex::update(Poll which) {
  if (!partial_) focus_ = Cover(focused_);
  bool freed_remotely = false;
  Change change = poll(stale_ ? Poll::kAll : which, freed_remotely);
  if (change == Change::kRecordsFreed || stale_) {
    // Nodes that drain together free one after the other. An older record seen on one of them must not outlive
    // the newer one that hid it, so look at all of them again until none is in motion.
    while (snapshots_.size() > 1 && poll(Poll::kAll, freed_remotely) == Change::kRecordsFreed) {
    }
    clear();
    change = Change::kRecordsFreed;
  }
  // A holder may have been folded when it was read again. What the index has of it stays true until records are freed.
  if (std::exchange(shrunk_, false) && change != Change::kRecordsFreed) {
    std::vector<uint32_t> dependencies = dependencies_;
    clear();
    dependencies_ = std::move(dependencies);
    change = Change::kSegmentsChanged;
  }
  refocused_ = false;
  folded_ = std::ranges::any_of(snapshots_, &LogSnapshot::folded);
  if (change != Change::kNone) lane_ = {};
  partial_ = confined_ || std::ranges::any_of(snapshots_, &LogSnapshot::partial);
  for (uint32_t number = 0; change != Change::kNone && number < snapshots_.size(); ++number) {
    const LogSnapshot& snapshot = snapshots_[number];
    if (snapshot.partial()) bounds_ |= snapshot.bounds();
    if (change == Change::kRecordsAdded) {
      for (const uint32_t item : snapshot.open_items()) absorb(number, snapshot.items()[item]);
    } else {
      for (const auto& item : snapshot.items()) absorb(number, item);
    }
  }
  return freed_remotely;
}

// Reads the tables that have changed, so many at a time that their round trips overlap.
void FileIndex::finish_polls(std::span<LogSnapshot* const> polled, std::span<Change> changes) {
  constexpr size_t kAtOnce = 32;
  const LogSnapshot::Scope scope = scope_of_each();
  std::vector<Steps> reading;
  try {
    for (size_t i = 0; i < polled.size(); ++i) {
      const auto change = polled[i]->finish_poll();
      change ? void(changes[i] = *change) : reading.push_back(polled[i]->read_table(scope, changes[i]));
      if (reading.size() < kAtOnce && i + 1 < polled.size()) continue;
      while (std::ranges::count_if(reading, &Steps::next) != 0) {
      }
      reading.clear();
    }
  } catch (const Error&) {
    stale_ = true;
    for (const LogSnapshot& other : snapshots_) other.holder().wait();  // Reads must not land in freed memory.
    throw;
  }
}

Change FileIndex::poll(Poll which, bool& freed_remotely) {
  polled_.clear();
  for (LogSnapshot& snapshot : snapshots_) {
    const bool remote = snapshot.holder().remote != nullptr;
    const Poll least = snapshot.outdated()      ? Poll::kOutdated
                       : !remote                ? Poll::kThisNode
                       : snapshot.has_writers() ? Poll::kWriters
                                                : Poll::kAll;
    if (which >= least) polled_.emplace_back(&snapshot)->start_poll();
  }
  changes_.assign(polled_.size(), Change::kNone);
  if (!polled_.empty()) finish_polls(polled_, changes_);
  Change worst = Change::kNone;
  for (size_t i = 0; i < polled_.size(); ++i) {
    worst = std::max(worst, changes_[i]);
    freed_remotely = freed_remotely || (changes_[i] == Change::kRecordsFreed && polled_[i]->holder().remote != nullptr);
  }
  // A holder that is read for the first time may have been read before a joint drain, and the next one after it.
  if (worst == Change::kSegmentsChanged && snapshots_.size() > 1 && which == Poll::kAll) {
    for (LogSnapshot& snapshot : snapshots_) snapshot.start_check();
    for (LogSnapshot& snapshot : snapshots_) {
      if (!snapshot.finish_check()) worst = Change::kRecordsFreed;
    }
  }
  return worst;
}

void FileIndex::depend_on(uint32_t segment) {
  const uint32_t snapshot = segments_[segment].snapshot;
  if (std::ranges::find(dependencies_, snapshot) == dependencies_.end()) dependencies_.push_back(snapshot);
}

bool FileIndex::validate() {
  for (const uint32_t snapshot : dependencies_) snapshots_[snapshot].start_check();
  for (const uint32_t snapshot : dependencies_) stale_ = !snapshots_[snapshot].finish_check() || stale_;
  dependencies_.clear();
  return !stale_;
}

void FileIndex::absorb(uint32_t snapshot, const LogSnapshot::Item& item) {
  const SegmentEntry& entry = item.entry;
  const Holder& holder = snapshots_[snapshot].holder();
  if (entry.generation > holder.cut || !entry.intact()) return;
  const Geometry& geometry = holder.geometry(pool_);
  const auto [place, added] = segment_numbers_.try_emplace(uint64_t{snapshot} << 32 | item.index, segments_.size());
  const uint32_t number = place->second;
  if (added) {
    segments_.push_back({.snapshot = snapshot,
                         .index = item.index,
                         .generation = entry.generation,
                         .payload = holder.remote == nullptr ? pool_.address(geometry.payload(item.index)) : nullptr,
                         .freed_below = entry.freed_below,
                         .written_below = entry.written_below,
                         .size_recorded = entry.size_recorded != 0,
                         .damaged = entry.verdict == static_cast<uint64_t>(Verdict::kDamaged)});
  }
  IndexedSegment& segment = segments_[number];
  if (segment.sealed) return;
  const SegmentState state{entry.state};
  segment.sealed = state.sealed();
  segment.records = std::min(state.records(), geometry.most_records());

  if (!added || !segment.sealed) {
    if (added) open_segments_.push_back(number);
    if (segment.sealed) std::erase(open_segments_, number);
    index_records(number);
    return;
  }
  if (segment.records == 0) return;
  const auto per_record = static_cast<uint32_t>(entry.shape >> 32);
  const Run run{.start = entry.first,
                .stride = entry.stride,
                .length = static_cast<uint32_t>(entry.shape),
                .count = per_record * segment.records,
                .per_record = per_record,
                .segment = number};
  if (entry.shape == 0 || segment.damaged) {
    unread_records_ += segment.records;
    insert(Run::placeholder({entry.first, entry.end}, number));
  } else {
    segment.records_indexed = segment.records;
    segment.payload_end = run.position_of(run.count - 1) + run.length;
    insert(run);
  }
}

void FileIndex::insert(const Run& run) {
  const Extent live = Extent{run.start, run.end()} & Extent{segments_[run.segment].freed_below};
  bounds_ |= live;
  if (live.meets(indexed())) runs_.insert(run);
}

// Any two records in rising order make a run. Random writes would leave runs with wide bounds, which every search
// meets.
void FileIndex::insert_grown(const Run& run) {
  constexpr uint32_t kFewestRecords = 4;
  if (run.count == 0 || run.records() >= kFewestRecords || run.stride == run.length) return insert(run);
  for (uint32_t index = 0; index < run.records(); ++index) insert(run.record_alone(index));
}

// Last first, as they lie in the segment.
std::span<const Record> FileIndex::read_records(uint32_t number, uint32_t first, uint32_t end) {
  if (first >= end) return {};
  const Holder& holder = holder_of(number);
  const LogOffset start = holder.geometry(pool_).record(segments_[number].index, end - 1);
  depend_on(number);
  if (holder.remote == nullptr) return {&pool_.at<Record>(start), end - first};
  records_.resize(end - first);
  holder.get(pool_, start, records_.data(), records_.size());
  holder.wait();
  return records_;
}

bool FileIndex::payload_valid(uint32_t number, const Record& record) {
  const Holder& holder = holder_of(number);
  std::vector<std::byte> payload(record.bytes());
  holder.get(pool_, holder.geometry(pool_).payload(segments_[number].index) + record.position, payload.data(),
             payload.size());
  holder.wait();
  return crc32c(payload.data(), payload.size()) == record.payload_checksum;
}

// A bad record is damage, which verification reports, or reused space, which validation notices.
bool FileIndex::is_sound(uint32_t number, const Record& record) {
  const IndexedSegment& segment = segments_[number];
  return record.valid(segment.generation, holder_of(number).geometry(pool_).segment_size) &&
         (!segment.damaged || payload_valid(number, record));
}

// Finds most of the records that a later one repeats, so that a place that is rewritten again and again does not cost a
// run each time.
void FileIndex::find_repeated(uint32_t number, std::span<const Record> records) {
  constexpr size_t kFewest = 16;
  constexpr int kMostBits = 13;
  struct Later {
    const Record* record = nullptr;
    bool sound = false;
  };
  repeated_.assign(records.size(), false);
  if (records.size() < kFewest) return;
  const int bits = std::min<int>(std::bit_width(records.size()), kMostBits);
  std::vector<Later> by_start(size_t{1} << bits);
  for (const Record& record : records) {
    Later& later = by_start[record.start * 0x9e3779b97f4a7c15 >> (64 - bits)];
    if (later.record != nullptr && later.record->pattern() == record.pattern() &&
        (later.sound || is_sound(number, Record(*later.record)))) {
      repeated_[&record - records.data()] = later.sound = true;
    } else {
      later = {&record};
    }
  }
}

void FileIndex::index_records(uint32_t number) {
  IndexedSegment& segment = segments_[number];
  const auto records = read_records(number, segment.records_indexed, segment.records);
  find_repeated(number, records);
  for (size_t place = records.size(); place-- > 0;) {
    const Record record = records[place];
    const uint32_t index = segment.records_indexed++;
    if (repeated_[place] || (confined_ && !scope_.meets(record.pattern().bounds())) || !is_sound(number, record))
      continue;
    segment.payload_end = std::max<uint32_t>(segment.payload_end, record.position + record.bytes());
    if (segment.growing.extend(record, index)) continue;
    insert_grown(segment.growing);
    segment.growing = Run::of(record, index, number);
  }
  if (segment.sealed) {
    insert_grown(std::exchange(segment.growing, {}));
  } else {
    bounds_ |= {segment.growing.start, segment.growing.end()};
  }
}

// What it has found is incomplete if the index then has more than `most_runs`.
void FileIndex::find(const Extent& extent, uint64_t most_runs) {
  for (bool loaded = true; loaded;) {
    found_.clear();
    runs_.find(extent, found_);
    loaded = false;
    for (Run* run : found_) {
      if (!run->is_placeholder()) continue;
      if (runs_.size() > most_runs) return;
      run->count = 0;
      unread_records_ -= segments_[run->segment].records;
      index_records(run->segment);
      loaded = true;
    }
  }
  for (const uint32_t number : open_segments_) {
    Run& run = segments_[number].growing;
    if (run.start < extent.end && run.end() > extent.first) found_.push_back(&run);
  }
}

FileOffset FileIndex::next_logged(FileOffset offset) {
  // A growing reach finds the next run in few steps, and looks at few runs and segments beyond it.
  for (uint64_t reach = 256; offset < (bounds_ & known()).end; offset += reach, reach *= reach < kMiB ? 16 : 2) {
    find({offset, offset + reach});
    FileOffset next = kEndOfLog;
    for (const Run* run : found_) {
      const Extent rest = visible(*run) & Extent{offset};
      const uint64_t piece = run->pattern().first_ending_after(rest.first);
      const Extent first = run->pattern().piece(piece) & rest;
      if (piece < run->count && !first.empty()) next = std::min(next, first.first);
    }
    if (next < offset + reach) return next;
  }
  return kEndOfLog;
}

bool FileIndex::overlaps_others(const Holder& holder) {
  const auto own = std::ranges::find(snapshots_, holder, &LogSnapshot::holder);
  if (own == snapshots_.end()) return false;
  for (Extent rest = own->open_items().empty() ? own->bounds() : bounds_; !rest.empty(); rest.first = indexed().end) {
    while (focus({rest.first, rest.first + 1})) refresh(Poll::kAll);
    while (folded_ && unfold(own->cover())) refresh(Poll::kOutdated);
    if (!fits(rest & indexed()) || overlaps_others_within(holder, rest & indexed())) return true;
  }
  return false;
}

bool FileIndex::overlaps_others_within(const Holder& holder, const Extent& extent) {
  find(extent);
  // Every run that matters is loaded now, so the pointers stay good.
  std::vector<Run*> runs = found_;
  std::erase_if(runs, [&](const Run* run) { return holder_of(run->segment) != holder; });
  return std::ranges::any_of(runs, [&](const Run* run) {
    find(visible(*run) & extent);
    return std::ranges::any_of(found_, [&](const Run* other) {
      return holder_of(other->segment) != holder && visible(*run).meets(visible(*other)) &&
             run->pattern().touches(other->pattern());
    });
  });
}

}  // namespace pmembb
