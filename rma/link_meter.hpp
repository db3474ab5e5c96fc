#pragma once

#include <map>
#include <mutex>
#include <span>

#include "rma/route.hpp"

namespace pmembb {

// Finds the links between this node and others that are much slower than the rest. It times a read of 256 KiB over
// each, once in a job, which takes in both its latency and its bandwidth. Thread-safe.
class LinkMeter {
 public:
  static constexpr uint64_t kProbeSize = 256 * kKiB;

  // For each of `nodes`: how many times longer its bytes take to fetch than those of the quickest. 1 unless the
  // difference is too large for noise, and large enough to hold up a file system.
  std::vector<double> slowness(const Route& route, std::span<const uint32_t> nodes);

 private:
  std::mutex mutex_;
  std::map<uint32_t, uint64_t> times_;  // By node.
};

}  // namespace pmembb
