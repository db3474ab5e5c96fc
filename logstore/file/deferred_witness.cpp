#include "logstore/file/deferred_witness.hpp"

#include "base/bytes.hpp"
#include "logstore/file/sample.hpp"
#include "logstore/index/file_index.hpp"

namespace pmembb {
namespace {

// Aligned, so that no drain stops in the middle of one.
constexpr uint64_t kSampleSize = 256;

bool is_zero(std::byte byte) { return byte == std::byte{0}; }

class Comparer {
 public:
  Comparer(const FileLog& log, const RealFile& file, const DeferredWitnessEntry* witness)
      : file_(file),
        size_(file.status().size),
        old_end_(witness != nullptr ? FileOffset{witness->old_end} : kEndOfLog),
        end_(witness != nullptr ? FileOffset{witness->end} : 0),
        index_(log.pool()) {
    index_.limit_patience();
    index_.set_holders(std::array{Holder::of(log)});
    index_.refresh(FileIndex::Poll::kAll);
  }

  void compare_records(Comparison& found) {
    for (FileOffset first = 0; !found.overwritten && (first = index_.next_logged(first)) < size_;) {
      if (const FileOffset data = first < kFirstBlock.end ? first : file_.next_data(first); data > first) {
        first = data;
        continue;
      }
      index_.resolve({first, std::min(first + kMiB, size_)}, resolution_);
      const std::vector<Piece>& pieces = resolution_.pieces;
      const auto bytes = read_extent(file_, {first, pieces.empty() ? first : pieces.back().end()});
      for (const Piece& piece : pieces) {
        const Extent present = Extent{piece.offset, piece.end()} & Extent{0, first + bytes.size()};
        if (!present.empty())
          compare_piece(piece, std::span(bytes).subspan(piece.offset - first, present.size()), found);
      }
      first = std::max(resolution_.end, found.unproven ? old_end_ : 0);  // Nothing before that can prove more.
    }
  }

  // Returns whether the file still has the sampled bytes, and they are not all zeros.
  bool compare_sample(const Sample& sample, bool& changed) {
    const uint64_t summary = sample.summary;
    const Extent extent = extent_of(sample.offset, summary);
    if (extent.empty() || extent.end > size_) return false;
    // Once its bytes have been freed or logged again, the job itself may have changed them.
    index_.resolve(extent, resolution_);
    std::vector<std::byte> logged;
    for (const Piece& piece : resolution_.pieces) {
      if (is_closed(piece)) logged.insert(logged.end(), bytes_of(piece), bytes_of(piece) + piece.length);
    }
    if (logged.size() != extent.size()) return false;
    const auto bytes = read_extent(file_, extent);
    if (!summarizes(summary, bytes) && bytes != logged) changed = true;
    return summarizes(summary, bytes) && !std::ranges::all_of(bytes, is_zero);
  }

 private:
  bool is_closed(const Piece& piece) const { return index_.segment(piece.segment).size_recorded; }
  const std::byte* bytes_of(const Piece& piece) const { return index_.segment(piece.segment).payload + piece.position; }

  void compare_piece(const Piece& piece, std::span<const std::byte> bytes, Comparison& found) const {
    const bool closed = is_closed(piece);
    const std::byte* logged = bytes_of(piece);
    for (FileOffset offset = piece.offset; const std::byte byte : bytes) {
      const bool same = byte == *logged++;
      if (closed && offset < kFirstBlock.end) {
        found.first_block_written[offset] = true;
        found.first_block_kept[offset] = same;
      } else if (closed && offset < end_ && end_ - offset <= kAnchorSize) {
        // Another node's close may have written these, and then has a sample of them.
      } else if (!same && !is_zero(byte)) {
        (closed && offset >= old_end_ ? found.overwritten : found.unproven) = true;
      }
      ++offset;
    }
  }

  const RealFile& file_;
  const uint64_t size_;
  const FileOffset old_end_;
  const FileOffset end_;
  FileIndex index_;
  Resolution resolution_;
};

// A few bytes of one of the segment's records that lie in `range`. Perhaps none.
Extent place_for_sample(const Segment& segment, const Extent& range) {
  constexpr uint32_t kMostRecords = 1024;
  for (uint32_t index = 0; index < std::min(segment.records(), kMostRecords); ++index) {
    const Record record = segment.record(index);
    if (!record.valid(segment.entry().generation, UINT32_MAX)) break;
    const Extent part = record.pattern().part_of(range & segment.live());
    if (!part.empty()) return part & Extent{0, round_down(part.first, kSampleSize) + kSampleSize};
  }
  return kNowhere;
}

}  // namespace

bool DeferredWitness::has_room() const {
  return log_.exists() && !log_.holds_bursts() && log_.path().size() < Geometry::kLongestWitnessedPath;
}

DeferredWitnessEntry* DeferredWitness::entry() const {
  return has_room() && place().owner == log_.token() + log_.entry().inode ? &place() : nullptr;
}

void DeferredWitness::begin(const RealFile& file) const {
  if (entry() != nullptr) return;
  std::string handle;
  // Without it, a file that has lost its name is searched for.
  if (file.file_system().lasting_handles) failure_of([&] { handle = file.handle(); });
  const PoolLocks::Held lock = log_.lock();
  if (!has_room() || entry() != nullptr) return;
  DeferredWitnessEntry& fresh = place() = {};
  fresh.old_end = kEndOfLog;
  handle.copy(fresh.handle.data(), fresh.handle.size());
  log_.pool().medium().persist(fresh);  // Before the word that makes it count.
  fresh.owner = log_.token() + log_.entry().inode;
  log_.pool().medium().persist(fresh.owner);
}

std::string DeferredWitness::handle() const {
  const DeferredWitnessEntry* own = entry();
  return own == nullptr || own->handle == decltype(own->handle){} ? "" : std::string(bytes_of(own->handle));
}

// What has been added to the file is zeros, which needs no samples.
void DeferredWitness::take_samples(const RealFile& file, const Extent& added, const Extent& anchor) const {
  DeferredWitnessEntry* own = entry();
  if (own == nullptr) return;
  own->old_end = added.first;
  own->end = added.end;
  const Sample earlier = std::exchange(own->anchor, {});
  own->samples = {};
  const auto take = [&](Sample& sample, const Extent& extent) {
    if (!extent.empty() && file.readable()) store(sample, extent.first, read_extent(file, extent));
  };
  const Extent old{kFirstBlock.end, added.first};
  std::vector<Segment> segments = log_.segments();
  std::erase_if(segments,
                [&](const Segment& segment) { return !segment.state().sealed() || !segment.live().meets(old); });
  // The file is no less sound for a sample that is missing.
  failure_of([&] {
    const Extent fresh = anchor & Extent{kFirstBlock.end};
    take(own->anchor, !fresh.empty() ? fresh : extent_of(earlier.offset, earlier.summary));
    const size_t count = std::min(segments.size(), own->samples.size());
    for (size_t index = 0; index < count; ++index)
      take(own->samples.at(index), place_for_sample(segments[index * segments.size() / count], old));
  });
  log_.pool().medium().persist(*own);
}

Comparison DeferredWitness::compare(const RealFile& file) const {
  Comparison found;
  found.closed = std::ranges::all_of(log_.segments(), [](const Segment& segment) {
    return segment.entry().size_recorded != 0 || segment.records() == 0;
  });
  const DeferredWitnessEntry* own = entry();
  if (own != nullptr) found.size = own->size;
  found.unproven = !file.readable();
  if (found.unproven) return found;
  file.revalidate();
  Comparer comparer(log_, file, own);
  if (own != nullptr) {
    found.vouched = found.anchored = comparer.compare_sample(own->anchor, found.anchor_changed);
    for (const Sample& sample : own->samples)
      found.vouched = comparer.compare_sample(sample, found.overwritten) || found.vouched;
  }
  comparer.compare_records(found);
  return found;
}

}  // namespace pmembb
