#include "fcoll/staging_window.hpp"

#include <map>
#include <thread>

#include "base/host.hpp"
#include "logstore/drain/burst_drain.hpp"
#include "logstore/drain/reclaim.hpp"

namespace pmembb {
namespace {

// Dense data is drained at this size, or at a few segments for each rank if that is more.
constexpr uint64_t kWindow = 48 * kMiB;
constexpr uint64_t kSegmentsPerRank = 4;
// At this size, ranks that are ahead wait for the others to fill their gaps. With the pool's tables and what the others
// add meanwhile, a node then stays under 256 MiB.
constexpr uint64_t kWidestDenseWindow = 192 * kMiB;
// After waiting this long in vain, they take the gaps for real ones.
constexpr uint64_t kPatience = kSecond / 4;
constexpr uint64_t kRetryStep = 16 * kMiB;
// Counting reads the segment table, and is done less often where that is longer than this.
constexpr uint64_t kShortTable = 1024;

}  // namespace

StagingWindow::Holdings StagingWindow::count(std::span<const Burst> bursts) const {
  std::vector<uint64_t> tokens;
  tokens.reserve(bursts.size());
  for (const Burst& burst : bursts) tokens.push_back(burst.log.token());
  std::ranges::sort(tokens);
  Holdings held;
  std::map<uint64_t, uint64_t> by_rank;
  for (uint32_t index = 0, end = pool_.segments_in_use(); index < end; ++index) {
    const SegmentEntry& entry = pool_.segment(index);
    if (!std::ranges::binary_search(tokens, static_cast<uint64_t>(entry.token))) continue;
    held.bytes += pool_.geometry().segment_size;
    ++by_rank[entry.writer];
  }
  const uint64_t own = by_rank[pool_.rank()];
  const auto lags = [&](const auto& rank) { return 2 * rank.second < own; };
  held.someone_lags = (own != 0 && by_rank.size() < ranks_on_node_) || std::ranges::any_of(by_rank, lags);
  return held;
}

uint64_t StagingWindow::affordable(uint64_t held) {
  if (const uint64_t now = nanoseconds(); affordable_at_ == 0 || now - affordable_at_ > kSecond / 10) {
    affordable_ = pool_.geometry().segment_count * pool_.geometry().segment_size;
    if (!pool_.medium().persistent()) affordable_ = std::min(affordable_, (memory_headroom() + held) / 2);
    affordable_at_ = now;
  }
  return affordable_;
}

void StagingWindow::drain(std::span<const Burst> bursts, bool dense_only) {
  for (auto [file, log] : bursts) {
    if (file->failure() || log.segments().empty()) continue;
    const uint64_t epoch = log.entry().polled.epoch;
    // Another writer may make room while this one waits for its turn.
    const auto end = [&] { return log.entry().polled.epoch != epoch ? 0 : dense_only ? dense_end(log) : kEndOfLog; };
    if (end() != 0) failure_of([&] { drain_bursts_now(*file, log, end); });
  }
}

void StagingWindow::make_room(std::span<const Burst> bursts) {
  if (++segments_taken_ % (1 + pool_.segments_in_use() / kShortTable) != 0) return;
  Holdings held = count(bursts);
  const uint64_t most = affordable(held.bytes);
  const uint64_t wanted = std::max(kWindow, kSegmentsPerRank * ranks_on_node_ * pool_.geometry().segment_size);
  const uint64_t window = std::min({wanted, kWidestDenseWindow, most / 2});
  if (held.bytes < window) next_try_ = sampled_at_ = 0;
  const auto must_wait = [&] { return !sparse_ && held.bytes >= kWidestDenseWindow && held.someone_lags; };
  if (held.bytes < std::max(window, std::min(next_try_, most)) && !must_wait()) return;

  for (const uint64_t since = nanoseconds();;) {
    drain(bursts, true);
    held = count(bursts);
    if (!must_wait()) break;
    sparse_ = nanoseconds() - since > kPatience;
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  // Looking at a sample takes a pass over the records, so it waits until they have doubled.
  const bool doubled = held.bytes >= std::max(window, 2 * sampled_at_);
  if (doubled) sampled_at_ = held.bytes;
  for (const Burst& burst : bursts) {
    if (held.bytes < most && !(doubled && is_mostly_overwritten(burst.log))) continue;
    drain({&burst, 1}, false);
    sampled_at_ = 0;
  }
  next_try_ =
      held.bytes + (sparse_ || held.bytes >= kWidestDenseWindow ? std::max(kRetryStep, held.bytes / 4) : kRetryStep);
}

}  // namespace pmembb
