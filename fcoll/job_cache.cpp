#include "fcoll/job_cache.hpp"

#include "base/bytes.hpp"
#include "logstore/file/find_file.hpp"
#include "logstore/file/marks.hpp"

namespace pmembb {
namespace {

// Bounds what each rank knows of earlier jobs' files, to 2 MiB.
constexpr size_t kMostPlaces = 64 * 1024;
// So many of the latest files are looked at again when the job ends, since renaming one gives it a new version.
constexpr size_t kLatestLoads = 8;
constexpr uint64_t kFirstPause = kSecond / 20;
constexpr uint64_t kLongestPause = 10 * kSecond;

struct Stock {
  uint64_t file;
  JobCache::Place place;
};

}  // namespace

JobCache::~JobCache() {
  std::unique_lock lock(mutex_);
  waiting_.clear();
  ending_ = true;
  lock.unlock();
  worker_.join();
}

void JobCache::take_stock() {
  std::string own;
  if (cluster_.leads_node() && pool_.may_have_cache() && agent_.serves_other_nodes()) {
    std::vector<CachedFile> files = cached_files(pool_);
    files.resize(std::min(files.size(), kMostPlaces / cluster_.directory().size() + 1));
    for (const CachedFile& file : files) own += bytes_of(Stock{file.file, {cluster_.node(), file.bounds}});
  }
  std::string all = cluster_.world().gather(own);
  cluster_.world().broadcast(all);
  const std::lock_guard lock(mutex_);
  for (size_t first = 0; first < all.size(); first += sizeof(Stock)) {
    const auto stock = object_from<Stock>(std::string_view(all).substr(first));
    if (stock.place.node != cluster_.node()) places_[stock.file].push_back(stock.place);
  }
}

std::optional<std::vector<JobCache::Place>> JobCache::places_of(const FileId& file) const {
  const uint64_t key = cache_key_of_file(file);
  const std::lock_guard lock(mutex_);
  if (const auto known = places_.find(key); known != places_.end()) return known->second;
  const std::vector<CachedFile> here = cached_files(pool_);
  if (std::ranges::find(here, key, &CachedFile::file) == here.end()) return std::nullopt;
  return std::vector<Place>();
}

void JobCache::prefetch(const Group& group, const RealFile& file, bool wanted) {
  uint64_t size = 0;
  failure_of([&] { size = group.is_root() ? file.version().size : 0; });
  size = group.meet({.sum = size}).sum;
  start(group, file, share_of({0, size}, group.comm().rank(), group.comm().size()), wanted);
}

// A restart with the same layout finds its bytes on its own node, unless the ranks' writes interleave.
void JobCache::keep_written(const Group& group, const RealFile& file, const Extent& written) {
  const Group::Tally all = group.meet({.sum = written.size(), .opinion = written.end});
  if (all.sum == 0) return;
  const bool apart = all.sum <= all.opinion + all.opinion / 8;
  start(group, file, apart ? written : share_of({0, all.opinion}, group.comm().rank(), group.comm().size()), true);
}

void JobCache::start(const Group& group, const RealFile& file, const Extent& share, bool wanted) {
  std::vector<uint64_t> bounds(2 * group.node_count());
  if (!share.empty()) {
    bounds[2 * group.node_place()] = ~round_down(share.first, CacheLayout::kChunk);
    bounds[2 * group.node_place() + 1] = round_up(share.end, CacheLayout::kChunk);
  }
  group.comm().reduce(bounds, MPI_MAX);

  const std::lock_guard lock(mutex_);
  if (places_.size() * group.node_count() > 2 * kMostPlaces) places_.erase(places_.begin());
  std::vector<Place>& places = places_[cache_key_of_file(file.id())];
  for (size_t index = 0; const uint32_t node : group.nodes()) {
    const Extent extent{~bounds[index], bounds[index + 1]};
    index += 2;
    if (node == cluster_.node() || extent.empty()) continue;
    std::erase_if(places, [&](const Place& place) { return place.node == node; });
    places.push_back({node, extent});
  }
  if (share.empty()) return;
  failure_of([&] {
    worker_.start("pmembb-cache", [this] { run(); });
    waiting_.push_back({file.path(), file.id(), share, wanted});
    worker_.wake();
  });
}

void JobCache::finish() {
  std::unique_lock lock(mutex_);
  std::erase_if(waiting_, [](const Load& load) { return !load.wanted; });
  waiting_.insert(waiting_.end(), latest_.begin(), latest_.end());
  ending_ = true;
  lock.unlock();
  worker_.join();
}

void JobCache::run() {
  std::unique_lock lock(mutex_);
  while (!ending_ || !waiting_.empty()) {
    const auto next = std::ranges::min_element(waiting_, {}, &Load::due);
    if (const uint64_t now = nanoseconds(); next == waiting_.end() || (!ending_ && next->due > now)) {
      worker_.sleep(lock, next == waiting_.end() ? Worker::kForever : next->due - now);
      continue;
    }
    Load load = std::move(*next);
    waiting_.erase(next);
    const bool last_try = ending_;
    lock.unlock();
    bool done = true;
    const auto failure = failure_of([&] { done = attempt(load); });
    if (failure && failure->cause() != Cause::kNoSuchFile)  // The program may delete the file at any moment.
      warn_once(fmt::format("a file is not cached: {}", failure->what()));
    lock.lock();
    if (!done && !last_try) {
      load.pause = std::clamp(2 * load.pause, kFirstPause, kLongestPause);
      load.due = nanoseconds() + load.pause;
      waiting_.push_back(std::move(load));
    } else if (done && load.wanted && !last_try) {
      (ending_ ? waiting_ : latest_).push_back(std::move(load));
      if (latest_.size() > kLatestLoads) latest_.pop_front();
    }
  }
}

bool JobCache::attempt(Load& load) {
  if (FileLog::find(pool_, load.id)) return false;
  const auto file =
      find_file(load.path, load.id, [](const std::string& path) { return RealFile::open(path, O_RDONLY); });
  if (!file) return true;
  if (!Marks::fresh(*file).empty()) return false;
  if (cache_key(load.id, file->version()).version == load.version) return true;
  const auto proceed = [&] { return load.wanted || !ending_; };
  load.version = load_into_cache(pool_, *file, load.extent, load.wanted, proceed).version;
  return true;
}

}  // namespace pmembb
