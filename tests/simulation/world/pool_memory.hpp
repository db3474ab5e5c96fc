#pragma once

#include <span>
#include <vector>

#include "logstore/pool/format.hpp"
#include "tests/simulation/world/scheduler.hpp"

namespace pmembb::simulation {

// A node's persistent memory. A cache line is sure to survive a power cut only as it was when some thread flushed it
// and then fenced.
class PoolMemory {
 public:
  std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(live_.get(), kLines)); }

  // Zeroes the first `size` bytes, which are all that will be used.
  void reset(uint64_t size);
  void flush(const void* start, size_t size);
  void fence();
  void cut_power();

 private:
  struct alignas(kCacheLine) Line {
    std::array<std::byte, kCacheLine> bytes;
  };
  struct Flushed {
    const Thread* by;
    uint32_t line;
    uint32_t number;
    std::array<std::byte, kCacheLine> bytes;
  };

  static constexpr size_t kLines = kMiB / kCacheLine;

  std::unique_ptr<Line[]> live_;
  std::unique_ptr<Line[]> durable_;
  std::vector<uint32_t> durable_number_;  // For each line: of the flush that it has from.
  std::vector<Flushed> in_flight_;
  uint32_t flushes_ = 0;
};

}  // namespace pmembb::simulation
