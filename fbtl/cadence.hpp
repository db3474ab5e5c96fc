#pragma once

#include <algorithm>

#include "base/units.hpp"

namespace pmembb {

// Tells one handle's bursts from its lone writes, by whether logging would pay. Writes follow each other quickly if the
// program spends little more time between them than a write to the real file takes. They make a burst once they have
// cost, or are about to cost, more than it takes to set up and drain a log. Times are in nanoseconds. Not thread-safe.
class Cadence {
 public:
  // `log_cost` is about what a burst costs, however short it is.
  explicit Cadence(uint64_t log_cost) : log_cost_(log_cost), threshold_(log_cost) {}

  // Whether to time the next write to the real file. The first few after a barrier are spared even that.
  bool times_next(uint64_t more) { return more != 0 || ++untimed_ > kUntimedWrites; }
  // Notes a write to the real file, of which the same call has `more` to come. Returns whether to log from now on.
  bool note_direct(uint64_t start, uint64_t end, uint64_t more) {
    if (writes_ != 0 && start > last_end_ + kQuick * write_time() + kCallTime) writes_ = spent_ = 0;
    last_end_ = end;
    spent_ += end - start;
    ++writes_;
    return writes_ + more >= kFewestWrites && spent_ + more * write_time() >= threshold_;
  }
  void ignore_wait(uint64_t waited) { last_end_ += waited; }
  void note_logged(uint64_t pieces) { logged_ += pieces; }

  // The mean of the latest run.
  uint64_t write_time() const { return spent_ / std::max<uint64_t>(writes_, 1); }
  // A write that comes later than this after one of `bytes` may be a lone one. Gathering data takes time too.
  uint64_t longest_gap(uint64_t bytes) const { return longest_gap_ + 2 * bytes; }
  // Whether so many pieces are a burst by themselves.
  bool many(uint64_t pieces) const { return pieces >= kFewestWrites && pieces * write_time() >= log_cost_; }

  // `bytes` is the size of the last write.
  void begin_burst(uint64_t bytes) {
    longest_gap_ = std::clamp(2 * kQuick * write_time(), kShortestGap, kLongestGap);
    direct_time_ = write_time();
    saving_ = write_time() - std::min(write_time() * 3 / 4, bytes / kBytesPerNanosecond);
  }
  // For a burst that cannot be logged. Asking costs time too.
  void give_up() {
    threshold_ = kHighest * log_cost_;
    writes_ = spent_ = 0;
  }
  // Starts a new run. After a burst that saved less than it cost, the next must show more before it is logged.
  // `drain_time` is what the burst's drains have taken of this process.
  void restart(uint64_t drain_time = 0) {
    const uint64_t saved =
        std::min(logged_ * saving_, logged_ * direct_time_ - std::min(logged_ * direct_time_, drain_time));
    if (logged_ != 0 && saved < 2 * log_cost_) threshold_ = std::min(2 * threshold_, kHighest * log_cost_);
    if (saved > 4 * threshold_) threshold_ = std::max(threshold_ / 2, log_cost_);
    untimed_ = writes_ = spent_ = logged_ = 0;
  }

 private:
  static constexpr uint64_t kUntimedWrites = 2;
  static constexpr uint64_t kFewestWrites = 8;
  static constexpr uint64_t kQuick = 4;  // Times a write's own time.
  static constexpr uint64_t kCallTime = 2'000;
  static constexpr uint64_t kShortestGap = 50'000;  // Interrupts take less.
  static constexpr uint64_t kLongestGap = kSecond / 200;
  static constexpr uint64_t kHighest = 64;
  static constexpr uint64_t kBytesPerNanosecond = 2;  // Into the log and out again.

  const uint64_t log_cost_;
  uint64_t threshold_;
  uint64_t untimed_ = 0;
  uint64_t writes_ = 0;
  uint64_t spent_ = 0;
  uint64_t last_end_ = 0;
  uint64_t logged_ = 0;
  uint64_t direct_time_ = 0;  // What each logged write would have taken,
  uint64_t saving_ = 0;       // and the most that logging it can save.
  uint64_t longest_gap_ = 0;
};

}  // namespace pmembb
