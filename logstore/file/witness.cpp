#include "logstore/file/witness.hpp"

#include <mutex>

#include "logstore/file/sample.hpp"

namespace pmembb {
namespace {

// Where clients date a file, another node's later write may bear an earlier time by this much.
constexpr uint64_t kClockSkew = kSecond;
// A write is dated up to this long after its announcement, since file times advance in timer ticks.
constexpr uint64_t kDatingDelay = kSecond / 100;

bool matches(const WitnessEntry::Sample& sample, const RealFile& file) {
  const uint64_t summary = sample.summary;
  const Extent extent = extent_of(sample.offset, summary);
  try {
    return extent.empty() || !file.readable() || summarizes(summary, read_extent(file, extent));
  } catch (const Error&) {
    if (file.status().vanished) return true;
    throw;
  }
}

}  // namespace

void Witness::observe(const RealFile& file) {
  const RealFile::Status status = file.status();
  const PoolLocks::Held lock = log_.lock();
  if (!log_.exists()) return;
  entry_.size = status.size;
  entry_.modified = status.modified;
  entry_.seen_at = log_.pool().clock().now();
}

void Witness::add_sample(const Extent& extent, const std::byte* data) {
  const uint64_t length = std::min(extent.size(), kLongestSample);
  const PoolLocks::Held lock = log_.lock();
  if (!log_.exists()) return;
  // While the log was empty, anyone was free to write over the earlier samples.
  if (log_.segments().empty()) entry_.samples = {};
  store(entry_.samples.at(log_.pool().rank() % entry_.samples.size()), extent.first, {data, length});
}

void Witness::announce(const Extent& extent) {
  if (!log_.exists()) return;
  entry_.announced_at = log_.pool().clock().now();
  for (WitnessEntry::Sample& sample : entry_.samples) {
    if (extent_of(sample.offset, sample.summary).meets(extent)) sample.summary = 0;
  }
}

Stamp Witness::last_activity() const {
  Stamp latest = std::max<Stamp>(entry_.seen_at, entry_.announced_at);
  for (const Segment& segment : log_.segments()) latest = std::max(latest, segment.latest_stamp());
  return latest;
}

void Witness::set_failed(bool failed) {
  if (!log_.exists() || this->failed() == failed) return;
  entry_.failed = failed;
  log_.pool().medium().persist(entry_);
}

bool Witness::recognises(const RealFile& file) const {
  const RealFile::Status status = file.status();
  if (status.vanished) return true;
  if (status.size < entry_.size || status.modified + kClockSkew + file.file_system().time_resolution < entry_.modified)
    return false;
  return std::ranges::all_of(entry_.samples, [&](const WitnessEntry::Sample& sample) { return matches(sample, file); });
}

void Witness::forget_changed_samples(const RealFile& file, uint64_t deadline) {
  for (WitnessEntry::Sample& sample : entry_.samples) {
    if (matches(sample, file) || nanoseconds() >= deadline) continue;
    if (log_.in_use_by_running_job() || dated_by_own_job(file.status(), file.file_system().time_resolution))
      sample.summary = 0;
  }
}

// The job's other nodes may have written to the file for as long as this one was still at work.
bool Witness::dated_by_own_job(const RealFile::Status& status, uint64_t slack) const {
  const Stamp dated = entry_.announced_at > entry_.seen_at ? entry_.announced_at + kDatingDelay : 0;
  const Stamp alive_until = std::max(last_activity(), dated);
  return status.modified >= entry_.modified &&
         status.modified - entry_.modified <= alive_until - entry_.seen_at + slack;
}

bool Witness::proves_unchanged(const RealFile& file, bool allows_touch) const {
  const RealFile::Status status = file.status();
  if (status.vanished) return true;
  if (status.modified < entry_.modified || !recognises(file)) return false;
  FileOffset first = kEndOfLog;
  for (const Segment& segment : log_.segments()) first = std::min(first, segment.live().first);
  // A coarse time cannot tell the job's last write from a stranger's next. After a later change, such as a touch, the
  // file's end must not even have moved. Either way, only bytes past that end are sure to be free.
  const uint64_t resolution = file.file_system().time_resolution;
  const bool past_the_end = first >= status.size;
  return (dated_by_own_job(status, resolution) && (resolution == 0 || past_the_end)) ||
         (allows_touch && status.size == entry_.size && past_the_end);
}

}  // namespace pmembb
