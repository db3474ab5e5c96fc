#pragma once

#include "fbtl/cache_reader.hpp"
#include "logstore/file/file_mapping.hpp"

namespace pmembb {

// Reads the real file's bytes for one handle, from the quickest place that has them as they are now: the nodes' caches,
// a mapping, or the file system. Not thread-safe.
class RealReader {
 public:
  RealReader(Job& job, const RealFile& file, Counters& counters)
      : job_(job), file_(file), counters_(counters), mapping_(file) {}

  // The next read makes sure that the file has not changed since it was cached.
  void doubt_cache() { cache_in_doubt_ = true; }
  // Returns less than the extent's size only at the end of the file.
  uint64_t read(const Extent& extent, std::byte* target) {
    return cache_ || !looked_for_cache_ ? read_cached(extent, target) : read_file(extent, target);
  }

 private:
  uint64_t read_cached(const Extent& extent, std::byte* target);
  uint64_t read_file(const Extent& extent, std::byte* target) {
    return mapping_.read(extent, target) ? extent.size() : file_.read(extent.first, target, extent.size());
  }

  Job& job_;
  const RealFile& file_;
  Counters& counters_;
  FileMapping mapping_;
  bool looked_for_cache_ = false;
  bool cache_in_doubt_ = false;
  std::unique_ptr<CacheReader> cache_;
};

}  // namespace pmembb
