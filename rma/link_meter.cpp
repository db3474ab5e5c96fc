#include "rma/link_meter.hpp"

namespace pmembb {
namespace {

// A link of 1 GiB/s keeps up with any node's writes, so quicker ones count as no better.
constexpr uint64_t kQuickProbe = kSecond * LinkMeter::kProbeSize / kGiB;
constexpr uint64_t kNotableFactor = 4;
// A probe can only be delayed, so the least of a few times counts.
constexpr int kMostProbes = 4;
constexpr uint64_t kLongestMeasurement = kSecond / 5;

uint64_t time_to_fetch(RemotePool& pool) {
  std::vector<char> bytes(LinkMeter::kProbeSize);
  const auto fetch = [&](size_t size) {
    const uint64_t start = nanoseconds();
    pool.get(0, LogOffset{0}, bytes.data(), size);
    pool.wait();
    return nanoseconds() - start;
  };
  fetch(sizeof(Word));  // Making the connection does not count.
  uint64_t least = UINT64_MAX;
  for (uint64_t probes = 0, spent = 0;
       probes < kMostProbes && spent < kLongestMeasurement && least >= kNotableFactor * kQuickProbe; ++probes) {
    const uint64_t time = fetch(bytes.size());
    spent += time;
    least = std::min(least, time);
  }
  return std::max(least, kQuickProbe);
}

}  // namespace

std::vector<double> LinkMeter::slowness(const Route& route, std::span<const uint32_t> nodes) {
  const std::lock_guard lock(mutex_);
  uint64_t quickest = UINT64_MAX;
  for (const uint32_t node : nodes) {
    if (!times_.contains(node)) times_.emplace(node, time_to_fetch(*route.pool_of(node)));
    quickest = std::min(quickest, times_[node]);
  }
  std::vector<double> factors;
  for (const uint32_t node : nodes) {
    const double factor = static_cast<double>(times_[node]) / static_cast<double>(quickest);
    factors.push_back(factor >= kNotableFactor ? factor : 1);
  }
  return factors;
}

}  // namespace pmembb
