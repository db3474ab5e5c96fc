#include "fcoll/staging_share.hpp"

#include <thread>

#include "base/host.hpp"
#include "logstore/drain/burst_drain.hpp"

namespace pmembb {
namespace {

// With the pool's tables and the odd segment over a share, a node then stays under 256 MiB.
constexpr uint64_t kWindow = 224 * kMiB;
// A writer drains about this much at a time, so that the others can go on writing beside it.
constexpr uint64_t kHelping = 32 * kMiB;
// How long a writer that is ahead waits for the others to fill its gaps, before it takes them for real gaps.
constexpr uint64_t kPatience = kSecond / 4;
constexpr uint64_t kFewestSegments = 2;

}  // namespace

StagingShare::Holdings StagingShare::count(std::span<const Burst> bursts) const {
  std::vector<uint64_t> tokens;
  tokens.reserve(bursts.size());
  for (const Burst& burst : bursts) tokens.push_back(burst.log.token());
  std::ranges::sort(tokens);
  Holdings held;
  for (uint32_t index = 0, end = pool_.segments_in_use(); index < end; ++index) {
    const SegmentEntry& entry = pool_.segment(index);
    if (!std::ranges::binary_search(tokens, static_cast<uint64_t>(entry.token))) continue;
    ++held.node;
    if (entry.job == pool_.job() && entry.writer == pool_.rank()) ++held.own;
  }
  return held;
}

uint64_t StagingShare::share_of(uint64_t bytes, const Holdings& held) {
  const Geometry& geometry = pool_.geometry();
  if (const uint64_t now = nanoseconds(); affordable_at_ == 0 || now - affordable_at_ > kSecond) {
    affordable_ = geometry.segment_count * geometry.segment_size;
    if (!pool_.medium().persistent()) {
      affordable_ = std::min(affordable_, (memory_headroom() + held.node * geometry.segment_size) / 2);
    }
    affordable_at_ = now;
  }
  return std::max(std::min(bytes, affordable_) / ranks_on_node_ / geometry.segment_size, kFewestSegments);
}

bool StagingShare::drain(std::span<const Burst> bursts, bool dense_only) {
  bool wrote = false;
  for (auto [file, log] : bursts) {
    if (file->failure() || log.segments().empty()) continue;
    const uint64_t epoch = log.entry().pulse.epoch;
    const auto lock = DrainLock::take_within(log, UINT64_MAX);
    if (!log.exists() || log.entry().pulse.epoch != epoch) return true;  // Another writer has made room meanwhile.
    log.seal();
    const Extent range{0, dense_only ? dense_end(log) : kEndOfLog};
    uint64_t written = 0;
    const auto not_enough = [&](const Extent& next) {
      return std::exchange(written, written + next.size()) < kHelping;
    };
    if (!range.empty()) failure_of([&] { drain_bursts(*file, log, {.range = range, .proceed = not_enough}); });
    wrote = wrote || (written != 0 && !file->failure());
  }
  return wrote;
}

void StagingShare::make_room(std::span<const Burst> bursts) {
  Holdings held = count(bursts);
  if (share_ == 0) window_ = kWindow;
  share_ = share_of(window_, held);
  for (uint64_t since = nanoseconds(); held.own >= share_; held = count(bursts)) {
    if (drain(bursts, true)) {
      since = nanoseconds();
    } else if (held.node < share_ * ranks_on_node_ * 9 / 10 && nanoseconds() - since < kPatience) {
      std::this_thread::sleep_for(std::chrono::microseconds(500));
    } else if (const uint64_t larger = share_of(2 * window_, held); larger > share_) {
      window_ *= 2;
      share_ = larger;
    } else if (!drain(bursts, false)) {
      break;
    }
  }
  held_at_most_ = held.own + 1;
}

}  // namespace pmembb
