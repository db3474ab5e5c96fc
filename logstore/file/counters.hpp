#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/units.hpp"

namespace pmembb {

enum Counter : size_t {
  kBytesLogged,
  kBytesDrained,
  kBytesReadRemotely,
  kBytesWrittenThrough,
  kNanosecondsBlocked,
  kNanosecondsDraining,
  kPoolFull,
  kBytesProtected,
  kBytesRebuilt,
  kBytesReadFromCache,
  kCounterCount,
};

struct CounterName {
  const char* name;
  const char* help;
};

inline constexpr std::array<CounterName, kCounterCount> kCounterNames{{
    {"bytes_logged", "Bytes that this process has appended to the log"},
    {"bytes_drained", "Bytes that this process, or its agent for it, has moved from a log to the real file"},
    {"bytes_read_remotely", "Bytes that this process has fetched from other nodes' logs"},
    {"bytes_written_through", "Bytes that this process has written past the log"},
    {"nanoseconds_blocked", "Time that the program has waited for drains"},
    {"nanoseconds_draining", "Time that this process has spent moving data to the real file"},
    {"pool_full", "Times that a write has found the pool full"},
    {"bytes_protected", "Logged bytes that this process's syncs and closes have had covered by parity"},
    {"bytes_rebuilt", "Bytes of lost or damaged logs that this process has had rebuilt from parity"},
    {"bytes_read_from_cache", "Bytes that this process has read from the nodes' caches in place of the real file"},
}};

using Figures = std::array<uint64_t, kCounterCount>;

// What one process has done with one file. Thread-safe.
class Counters {
 public:
  // Adds its lifetime to a counter.
  class Timer {
   public:
    Timer(Counters& counters, Counter counter) : counters_(counters), counter_(counter) {}
    Timer(const Timer&) = delete;
    ~Timer() { counters_.add(counter_, nanoseconds() - start_); }

   private:
    Counters& counters_;
    Counter counter_;
    uint64_t start_ = nanoseconds();
  };

  void add(Counter counter, uint64_t amount) { values_[counter].fetch_add(amount, std::memory_order_relaxed); }
  // Cheaper, for a counter that no other thread adds to.
  void add_alone(Counter counter, uint64_t amount) {
    values_[counter].store((*this)[counter] + amount, std::memory_order_relaxed);
  }
  void add(const Figures& figures) {
    for (size_t counter = 0; counter < kCounterCount; ++counter) add(Counter{counter}, figures[counter]);
  }
  // Sets them to zero.
  Figures take() {
    Figures figures{};
    for (size_t counter = 0; counter < kCounterCount; ++counter) figures[counter] = values_[counter].exchange(0);
    return figures;
  }
  uint64_t operator[](size_t counter) const { return values_[counter].load(std::memory_order_relaxed); }

 private:
  std::array<std::atomic<uint64_t>, kCounterCount> values_{};
};

}  // namespace pmembb
