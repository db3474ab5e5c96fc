#include "logstore/pool/cache.hpp"

#include <cstring>

#include "base/host.hpp"

namespace pmembb {
namespace {

template <typename Visit>
void for_each_cached(const Pool& pool, Visit&& visit) {
  for (uint32_t index = 0, end = pool.may_have_cache() ? pool.segments_in_use() : 0; index < end; ++index) {
    if (SegmentEntry& entry = pool.segment(index); entry.holds_cache()) visit(entry);
  }
}

}  // namespace

uint32_t CacheLayout::checksum(uint64_t version, FileOffset offset, std::span<const std::byte> chunk) {
  const std::array place{version, offset};
  return crc32c(chunk.data(), chunk.size(), crc32c(place.data(), sizeof place));
}

CachedExtents::CachedExtents(const Pool& pool, uint64_t version) {
  std::vector<Extent> extents;
  for_each_cached(pool, [&](const SegmentEntry& entry) {
    if (entry.caches(version)) extents.push_back({entry.first, entry.end});
  });
  std::ranges::sort(extents, {}, &Extent::first);
  for (const auto& [first, end] : extents) {
    FileOffset& last = empty() || ends_.rbegin()->second < first ? ends_[first] : ends_.rbegin()->second;
    last = std::max(last, end);
  }
}

FileOffset CachedExtents::first_missing(FileOffset offset) const {
  const auto after = ends_.upper_bound(offset);
  return after == ends_.begin() ? offset : std::max(offset, std::prev(after)->second);
}

uint64_t CachedExtents::bytes_within(const Extent& extent) const {
  uint64_t bytes = 0;
  for (const auto& [first, end] : ends_) bytes += (Extent{first, end} & extent).size();
  return bytes;
}

CacheWriter::CacheWriter(Pool& pool, const CacheKey& key, bool wanted)
    : pool_(pool), key_(key), layout_(pool.geometry()) {
  drop_cached(pool, key.file, key.version);
  pool.state().cache.raise(wanted ? PoolState::kCacheIsWanted : PoolState::kCacheIsUsed);
}

bool CacheWriter::continues_at(FileOffset offset) const {
  if (!segment_) return false;
  const SegmentEntry& entry = pool_.segment(*segment_);
  return entry.holds_cache() && entry.generation == generation_ && entry.end == offset &&
         offset - entry.first < layout_.capacity;
}

bool CacheWriter::take_segment(FileOffset offset) {
  // On tmpfs, a segment that is new to the cache takes memory that the job may need.
  const bool may_grow = pool_.medium().persistent() || pool_.state().ready != 0 ||
                        memory_headroom() > memory_limit() / 4 + pool_.geometry().segment_size;
  segment_ = may_grow ? pool_.free_segment() : pool_.oldest_cached_segment();
  if (!segment_ || pool_.segment(*segment_).caches(key_.version)) return false;
  PoolState& state = pool_.state();
  state.last_generation = generation_ = std::max(pool_.clock().now(), state.last_generation + 1);
  state.segments_in_use.raise(*segment_ + 1);
  SegmentEntry& entry = pool_.segment(*segment_);
  entry.generation = generation_;
  entry.cached_file() = key_.file;
  entry.cached_version() = key_.version;
  entry.first = entry.end = offset;
  entry.size_recorded = SegmentEntry::kCache;
  return true;
}

uint64_t CacheWriter::add(FileOffset offset, std::span<const std::byte> bytes) {
  const std::lock_guard lock(pool_.file());  // No log takes the segment meanwhile.
  uint64_t done = 0;
  while (done < bytes.size() && (continues_at(offset + done) || take_segment(offset + done))) {
    SegmentEntry& entry = pool_.segment(*segment_);
    const auto chunk = bytes.subspan(done, std::min(CacheLayout::kChunk, bytes.size() - done));
    const uint32_t checksum = CacheLayout::checksum(key_.version, offset + done, chunk);
    const LogOffset start = pool_.geometry().payload(*segment_);
    const LogOffset chunk_place = start + (entry.end - entry.first);
    const LogOffset checksum_place = start + layout_.checksum_position(entry.end - entry.first);
    if (!pool_.back(chunk_place, chunk.size()) || !pool_.back(checksum_place, sizeof checksum)) break;
    std::memcpy(pool_.address(chunk_place), chunk.data(), chunk.size());
    pool_.at<uint32_t>(checksum_place) = checksum;
    done += chunk.size();
    entry.end = offset + done;  // Publishes the chunk.
  }
  return done;
}

std::vector<CachedFile> cached_files(const Pool& pool) {
  std::map<uint64_t, CachedFile> by_file;
  for_each_cached(pool, [&](SegmentEntry& entry) {
    const Extent extent{entry.first, entry.end};
    CachedFile& file = by_file.try_emplace(entry.cached_file(), CachedFile{entry.cached_file()}).first->second;
    file.bounds |= extent;
    file.bytes += extent.size();
    file.latest_generation = std::max<uint64_t>(file.latest_generation, entry.generation);
  });
  std::vector<CachedFile> files;
  files.reserve(by_file.size());
  for (const auto& item : by_file) files.push_back(item.second);
  std::ranges::sort(files, std::greater(), &CachedFile::latest_generation);
  return files;
}

uint64_t drop_cached(Pool& pool, uint64_t file, uint64_t kept) {
  if (!pool.may_have_cache()) return 0;
  const std::lock_guard lock(pool.file());
  uint64_t bytes = 0;
  for_each_cached(pool, [&](SegmentEntry& entry) {
    if (entry.cached_file() != file || entry.caches(kept)) return;
    bytes += Extent{entry.first, entry.end}.size();
    entry.size_recorded = 0;
  });
  return bytes;
}

}  // namespace pmembb
