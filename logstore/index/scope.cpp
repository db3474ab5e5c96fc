// The part of FileIndex that keeps it within its budget, by choosing what it knows of the logs.

#include "logstore/index/file_index.hpp"

namespace pmembb {

bool FileIndex::set_scope(const Extent& scope, const Extent& focus) {
  focus_ = Cover(focused_ = focus);
  if (std::exchange(scope_, scope) == scope || !partial_) return folded_ && unfold(focus_);
  for (LogSnapshot& snapshot : snapshots_) snapshot.rescope();
  return stale_ = true;
}

bool FileIndex::move_focus(const Extent& wanted) {
  if (!scope_.covers(wanted)) return set_scope(window_around(wanted), wanted);
  return unfold(Cover(focused_ = wanted));
}

bool FileIndex::unfold(Cover focus) {
  focus_ = std::move(focus);
  if (!folded_) return false;
  uint64_t entries = segments_.size();
  for (LogSnapshot& snapshot : snapshots_) {
    if (!snapshot.hides(focus_)) continue;
    snapshot.rescope();
    entries += snapshot.folded();
    refocused_ = true;
  }
  if (!refocused_ || entries <= budget_) return refocused_;
  for (LogSnapshot& snapshot : snapshots_) shrunk_ = snapshot.fold(scope_of_each()) || shrunk_;
  return true;
}

Extent FileIndex::affordable_part(const Extent& extent, uint64_t unit) const {
  const auto affordable = [&](const Extent& part) {
    const Cover wanted(part);
    uint64_t entries = 0;
    for (const LogSnapshot& snapshot : snapshots_) entries += snapshot.hides(wanted) ? snapshot.folded() : 0;
    return entries <= budget_ / 2;
  };
  const auto front = [&](uint64_t size) { return extent & Extent{0, round_down(extent.first, unit) + size}; };
  if (!folded_ || affordable(extent)) return extent;
  uint64_t size = unit;
  while (affordable(front(2 * size))) size *= 2;
  return front(size);
}

void FileIndex::load_scope() {
  if (!confined_ && !fits(scope_ & focused_, 4 * run_budget_)) confined_ = partial_ = true;
}

Extent FileIndex::window_around(const Extent& wanted) {
  uint64_t total = 0;
  uint64_t count = 0;
  uint64_t loose_records = 0;
  double spans = 0;
  for (const LogSnapshot& snapshot : snapshots_) {
    total += snapshot.table_size();
    for (const auto& [index, entry] : snapshot.items()) {
      const SegmentState state{entry.state};
      if (!state.sealed() || !scope_.meets({entry.first, entry.end})) continue;
      ++count;
      spans += static_cast<double>((Extent{entry.first, entry.end} & Extent{}).size());
      loose_records += entry.shape == 0 ? state.records() : 0;
    }
  }
  // A quarter of the budget if segments are spread evenly, and less once they have proved not to be.
  if (count > budget_) widest_window_ = scope_.size() / (2 * count / budget_);
  const uint64_t share = std::min(bounds_.size() / (4 * total / budget_ + 1), widest_window_);
  // A window that is narrower than the segments in it saves no entries. It saves runs, at the price of reading their
  // records again. That is too high for random writes, whose segments span the file.
  const uint64_t span = count == 0 ? 0 : static_cast<uint64_t>(spans / count);
  const bool saves_runs = loose_records > run_budget_ && span < bounds_.size() / 8;
  const uint64_t size = std::max({share, saves_runs ? span / 4 : span, kPage});
  return {round_down(wanted.first, size), round_up(wanted.end, size)};
}

}  // namespace pmembb
