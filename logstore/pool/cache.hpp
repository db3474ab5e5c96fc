#pragma once

#include <map>
#include <span>

#include "logstore/pool/pool.hpp"

namespace pmembb {

// The cache: copies of real files' bytes, in segments that are free. No log knows of it, and whoever needs a segment
// takes one without asking. So a reader trusts only the checksums, which also cover whose bytes these are, and where
// they belong. Nothing is flushed for it.

// One version of a file, the same on all nodes.
struct CacheKey {
  uint64_t file = 0;
  uint64_t version = 0;  // Differs between files too.
};

// Where a segment has its chunks, which begin at multiples of their size in the file, and their checksums.
struct CacheLayout {
  static constexpr uint64_t kChunk = 16 * kKiB;

  explicit CacheLayout(const Geometry& geometry)
      : capacity(geometry.segment_size / (kChunk + sizeof(uint32_t)) * kChunk) {}
  // Of the chunk at `position` in the segment.
  uint64_t checksum_position(uint64_t position) const { return capacity + position / kChunk * sizeof(uint32_t); }
  static uint32_t checksum(uint64_t version, FileOffset offset, std::span<const std::byte> chunk);

  uint64_t capacity;
};

// What a pool has of one version of a file, at one moment.
class CachedExtents {
 public:
  CachedExtents(const Pool& pool, uint64_t version);

  bool empty() const { return ends_.empty(); }
  // The first offset, from `offset` on, that it lacks.
  FileOffset first_missing(FileOffset offset) const;
  uint64_t bytes_within(const Extent& extent) const;

 private:
  std::map<FileOffset, FileOffset> ends_;  // By first offset. They do not touch.
};

// Adds one version of a file to the cache, in place of its other versions. Not thread-safe.
class CacheWriter {
 public:
  // Unless the bytes are `wanted` after the job, they do not keep a default pool from being removed.
  CacheWriter(Pool& pool, const CacheKey& key, bool wanted);

  // `bytes` are whole chunks, unless the file ends with them. Returns how many there was room for.
  uint64_t add(FileOffset offset, std::span<const std::byte> bytes);

 private:
  bool continues_at(FileOffset offset) const;
  bool take_segment(FileOffset offset);

  Pool& pool_;
  const CacheKey key_;
  const CacheLayout layout_;
  std::optional<uint32_t> segment_;
  uint64_t generation_ = 0;
};

// What a pool has cached of a file.
struct CachedFile {
  uint64_t file = 0;
  Extent bounds = kNowhere;
  uint64_t bytes = 0;
  uint64_t latest_generation = 0;
};

// The most recently loaded comes first.
std::vector<CachedFile> cached_files(const Pool& pool);
// Spares the version `kept`. Returns the bytes dropped.
uint64_t drop_cached(Pool& pool, uint64_t file, uint64_t kept = 0);

}  // namespace pmembb
