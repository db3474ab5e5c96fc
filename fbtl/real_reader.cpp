#include "fbtl/real_reader.hpp"

namespace pmembb {

uint64_t RealReader::read_cached(const Extent& extent, std::byte* target) {
  const bool in_doubt = std::exchange(cache_in_doubt_, false);
  // If the file's version cannot be had, the file system is left to answer.
  const auto failure = failure_of([&] {
    if (!std::exchange(looked_for_cache_, true)) {
      cache_ = CacheReader::of(job_, file_);
    } else if (in_doubt && file_.version() != cache_->version()) {
      cache_.reset();
    }
  });
  if (failure) cache_.reset();
  if (!cache_) return read_file(extent, target);

  Extent rest = extent & Extent{0, cache_->version().size};
  while (!rest.empty()) {
    std::byte* place = target + (rest.first - extent.first);
    const uint64_t cached = cache_->read(rest, place);
    counters_.add(kBytesReadFromCache, cached);
    const Extent missing = cached != 0 ? kNowhere : rest & Extent{0, cache_->next_cached(rest.first)};
    const uint64_t got = missing.empty() ? cached : read_file(missing, place);
    rest.first += got;
    if (got < missing.size()) break;
  }
  return rest.first - extent.first;
}

}  // namespace pmembb
