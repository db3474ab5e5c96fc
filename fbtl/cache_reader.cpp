#include "fbtl/cache_reader.hpp"

#include <cstring>
#include <numeric>

namespace pmembb {
namespace {

constexpr uint64_t kChunk = CacheLayout::kChunk;
// Bytes from this node are checked while the processor's cache still has them. A round trip is worth more.
constexpr uint64_t kLocalStep = 256 * kKiB;
constexpr uint64_t kRemoteStep = 2 * kMiB;
// Bound the memory of the tables, and the round trips of a read that finds nothing.
constexpr uint64_t kMostSpans = 128 * 1024;
constexpr int kMostTablesForARead = 8;
constexpr uint64_t kFirstTablePause = kSecond / 500;
constexpr uint64_t kLongestTablePause = 10 * kSecond;

template <typename Spans>
auto first_starting_after(Spans& spans, FileOffset offset) {
  return std::ranges::upper_bound(spans, offset, {}, [](const auto& span) { return span.extent.first; });
}

}  // namespace

std::unique_ptr<CacheReader> CacheReader::of(Job& job, const RealFile& file) {
  const auto places = job.cache().places_of(file.id());
  if (!places) return nullptr;
  file.revalidate();  // A client may know an earlier version, even of a file that it has just opened.
  return std::make_unique<CacheReader>(job, file, *places);
}

CacheReader::CacheReader(Job& job, const RealFile& file, std::span<const JobCache::Place> places)
    : job_(job), version_(file.version()), key_(cache_key(file.id(), version_)) {
  nodes_.push_back({{job.cluster().node(), Extent{}}});
  for (const JobCache::Place& place : places) nodes_.push_back({place});
}

void CacheReader::read_table(Node& node) {
  if (known_spans_ > kMostSpans) {
    for (Node& other : nodes_) other = {other.place};
    known_spans_ = 0;
  }
  const Holder holder = holder_of(node);
  const Geometry& geometry = holder.geometry(job_.pool());
  Word in_use;
  holder.get(job_.pool(), Geometry::kState + offsetof(PoolState, segments_in_use), &in_use);
  holder.wait();
  std::vector<SegmentEntry> entries(std::min<uint64_t>(in_use, geometry.segment_count));
  holder.get(job_.pool(), geometry.entry(0), entries.data(), entries.size());
  holder.wait();

  const auto bytes = [&] {
    return std::accumulate(node.spans.begin(), node.spans.end(), uint64_t{0},
                           [](uint64_t sum, const Span& span) { return sum + span.extent.size(); });
  };
  const uint64_t bytes_before = bytes();
  known_spans_ -= std::exchange(node.spans, {}).size();
  for (uint32_t index = 0; const SegmentEntry& entry : entries) {
    const Extent extent = Extent{entry.first, entry.end} & Extent{0, version_.size};
    if (entry.caches(key_.version) && !extent.empty() && extent.size() <= CacheLayout(geometry).capacity)
      node.spans.push_back({extent, index});
    ++index;
  }
  known_spans_ += node.spans.size();
  std::ranges::sort(node.spans, {}, [](const Span& span) { return std::pair(span.extent.first, span.extent.end); });
  const bool growing = bytes() > bytes_before;
  node.pause = growing ? kFirstTablePause : std::clamp(2 * node.pause, kFirstTablePause, kLongestTablePause);
  node.due = nanoseconds() + node.pause;
}

CacheReader::Span* CacheReader::span_at(Node& node, FileOffset offset) {
  const auto after = first_starting_after(node.spans, offset);
  return after != node.spans.begin() && offset < after[-1].extent.end ? &after[-1] : nullptr;
}

FileOffset CacheReader::next_cached(FileOffset offset) const {
  FileOffset next = UINT64_MAX;
  for (const auto& [place, spans, due, pause] : nodes_) {
    const auto after = first_starting_after(spans, offset);
    if (after != spans.end()) next = std::min(next, after->extent.first);
    if (due == 0 && place.bounds.first > offset) next = std::min(next, place.bounds.first);
  }
  return next;
}

uint64_t CacheReader::read(const Extent& extent, std::byte* target) {
  if (const Extent ready = extent & buffered_; ready.first == extent.first && !ready.empty()) {
    std::memcpy(target, buffer_.data() + (ready.first - buffered_.first), ready.size());
    return ready.size();
  }
  int tables_left = kMostTablesForARead;
  for (Node& node : nodes_) {
    if (extent.first >= version_.size || !node.place.bounds.covers({extent.first, extent.first + 1})) continue;
    uint64_t done = 0;
    const auto failure = failure_of([&] {
      if (span_at(node, extent.first) == nullptr && nanoseconds() >= node.due && tables_left-- > 0) read_table(node);
      if (Span* span = span_at(node, extent.first)) done = read_span(node, *span, extent & span->extent, target);
    });
    if (failure) node = {{node.place.node, kNowhere}};
    if (done != 0) return done;
  }
  return 0;
}

// Whole chunks go straight to their place. For other reads, the buffer gets them first.
uint64_t CacheReader::read_span(Node& node, Span& span, const Extent& extent, std::byte* target) {
  const bool remote = &node != nodes_.data();
  const uint64_t step = remote ? kRemoteStep : kLocalStep;
  const bool is_long = extent.size() >= (remote ? kLocalStep : 2 * kChunk);
  if (is_long && extent.first % kChunk == 0) {
    const Extent chunks{extent.first, extent.first + std::min(round_down(extent.size(), kChunk), step)};
    return fetch(node, span, chunks, target) ? chunks.size() : 0;
  }
  const FileOffset first = round_down(extent.first, kChunk);
  const bool reads_on = remote && extent.first - buffered_.end < 2 * extent.size() + 4 * kChunk;
  const uint64_t ahead = reads_on ? std::min(4 * buffered_.size(), step) : 0;
  const FileOffset end = is_long ? first + kChunk : std::max(extent.end, first + ahead);
  const Extent chunks = Extent{first, round_up(end, kChunk)} & span.extent;
  buffered_ = {0, 0};
  if (buffer_.size() < chunks.size()) buffer_.resize(chunks.size());
  if (!fetch(node, span, chunks, buffer_.data())) return 0;
  buffered_ = chunks;
  return read(extent, target);
}

// A segment that fails has been taken for something else, or is damaged.
bool CacheReader::fetch(Node& node, Span& span, const Extent& chunks, std::byte* target) {
  const Holder holder = holder_of(node);
  const Geometry& geometry = holder.geometry(job_.pool());
  const LogOffset start = geometry.payload(span.segment);
  const uint64_t position = chunks.first - span.extent.first;
  checksums_.resize(divide_up(chunks.size(), kChunk));
  holder.get(job_.pool(), start + CacheLayout(geometry).checksum_position(position), checksums_.data(),
             checksums_.size());
  holder.get(job_.pool(), start + position, target, chunks.size());
  holder.wait();
  for (uint64_t done = 0; done < chunks.size(); done += kChunk) {
    const std::span chunk(target + done, std::min(kChunk, chunks.size() - done));
    if (CacheLayout::checksum(key_.version, chunks.first + done, chunk) == checksums_[done / kChunk]) continue;
    span.extent.end = span.extent.first;
    return false;
  }
  return true;
}

}  // namespace pmembb
