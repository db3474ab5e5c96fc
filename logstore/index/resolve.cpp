// The part of FileIndex that decides which record's bytes stand at each offset.

#include <bit>
#include <queue>
#include <tuple>

#include "logstore/index/file_index.hpp"

namespace pmembb {
namespace {

// Bounds the memory of one resolution.
constexpr uint64_t kMostPieces = 64 * kKiB;
// And that of each remote segment's stamps.
constexpr uint32_t kStampsAtOnce = 128;

// Sorts pieces that come as a few sorted stretches, one a run, by merging neighbouring stretches.
void merge_stretches(std::vector<Piece>& pieces, std::vector<Piece>& spare) {
  const auto by_offset = [](const Piece& a, const Piece& b) { return a.offset < b.offset; };
  while (!std::ranges::is_sorted(pieces, by_offset)) {
    spare.resize(pieces.size());
    auto out = spare.begin();
    for (auto first = pieces.begin(); first != pieces.end();) {
      const auto middle = std::is_sorted_until(first, pieces.end(), by_offset);
      const auto end = std::is_sorted_until(middle, pieces.end(), by_offset);
      out = std::merge(first, middle, middle, end, out, by_offset);
      first = end;
    }
    pieces.swap(spare);
  }
}

}  // namespace

Extent FileIndex::visible(const Run& run) const {
  const IndexedSegment& segment = segments_[run.segment];
  return Extent{run.start, run.end()} &
         Extent{segment.freed_below, segment.size_recorded ? file_size_limit_ : kEndOfLog};
}

void FileIndex::resolve(const Extent& wanted, Resolution& resolution) {
  resolution.pieces.clear();
  resolution.end = wanted.end;
  resolution.contested = false;
  Extent extent = wanted & bounds_;
  if (extent.empty()) return;

  find(extent);
  const auto pieces_in = [&](const Extent& part) {
    uint64_t pieces = 0;
    for (const Run* run : found_) {
      const uint64_t first = run->pattern().first_ending_after(part.first);
      pieces += std::max(first, run->pattern().first_starting_from(part.end)) - first;
    }
    return pieces;
  };
  // However many times a byte was overwritten, all of its records are needed at once.
  while (extent.size() * found_.size() > kMostPieces && extent.size() > kPage && pieces_in(extent) > kMostPieces) {
    resolution.end = extent.end = extent.first + extent.size() / 2;
  }

  list_pieces(extent, false, resolution.pieces);
  const auto overlap = [](const Piece& a, const Piece& b) { return a.end() > b.offset; };
  resolution.contested = std::ranges::adjacent_find(resolution.pieces, overlap) != resolution.pieces.end();
  if (!resolution.contested) return;
  list_pieces(extent, true, resolution.pieces);
  keep_latest(resolution.pieces);
  erase_hidden_runs(extent, resolution.pieces);
}

void FileIndex::note_read(const Piece& piece) {
  // Enough reads to pay for the search, and a reach that bounds it.
  constexpr uint32_t kReadsBeforeFollowing = 3;
  constexpr uint64_t kPiecesInALane = 4096;
  const Piece last = std::exchange(last_read_, piece);
  const bool follows = piece.segment == last.segment && piece.position - last.position < last.length + kCacheLine;
  reads_in_a_row_ = follows ? reads_in_a_row_ + 1 : 0;
  const std::byte* payload = segments_[piece.segment].payload;
  // Where there is no lane, looking for one becomes ever rarer.
  if (reads_in_a_row_ < kReadsBeforeFollowing || !std::has_single_bit(reads_in_a_row_) || payload == nullptr) return;

  const Extent read{piece.offset, piece.end()};
  const auto serves = [&](const Run* run) {
    return run->segment == piece.segment && run->count != 0 && run->pattern().touches(read);
  };
  const auto found = std::ranges::find_if(found_, serves);
  if (found == found_.end()) return;
  const Run run = **found;
  Pattern ahead = run.pattern();
  const uint64_t first = ahead.first_ending_after(piece.offset);
  ahead.start = ahead.piece(first).first;
  ahead.count = std::min(ahead.count - first, kPiecesInALane);
  const Extent extent = ahead.bounds() & visible(run) & known();
  find(extent);
  if (std::ranges::count_if(found_, [&](const Run* other) { return ahead.touches(other->pattern()); }) != 1) return;
  lane_ = Lane(run, extent, payload);
  reads_in_a_row_ = 0;
}

void FileIndex::list_pieces(const Extent& extent, bool by_record, std::vector<Piece>& pieces) {
  pieces.clear();
  for (const Run* run : found_) {
    const Extent part = visible(*run) & extent;
    if (part.empty()) continue;
    if (!by_record && run->contiguous()) {
      pieces.push_back({part.first, static_cast<uint32_t>(part.size()), run->segment,
                        static_cast<uint32_t>(run->position + (part.first - run->start)), run->record});
      continue;
    }
    const Pattern pattern = run->pattern();
    const uint32_t first = pattern.first_ending_after(part.first);
    for (uint32_t index = first; index < run->count && pattern.piece(index).first < part.end; ++index) {
      const Extent whole = pattern.piece(index);
      const Extent piece = whole & part;
      pieces.push_back({piece.first, static_cast<uint32_t>(piece.size()), run->segment,
                        static_cast<uint32_t>(run->position_of(index) + (piece.first - whole.first)),
                        by_record ? run->record + index / run->per_record : 0});
    }
  }
  if (found_.size() > 1) merge_stretches(pieces, spare_pieces_);
}

Stamp FileIndex::stamp_of(const Piece& piece) {
  IndexedSegment& segment = segments_[piece.segment];
  if (segment.payload != nullptr) {
    depend_on(piece.segment);
    return pool_.at<Record>(pool_.geometry().record(segment.index, piece.record)).stamp;
  }
  if (piece.record - segment.first_stamp >= segment.stamps.size()) {
    segment.first_stamp = round_down(piece.record, kStampsAtOnce);
    segment.stamps.clear();
    const auto records = read_records(piece.segment, segment.first_stamp,
                                      std::min(segment.first_stamp + kStampsAtOnce, segment.records));
    for (auto next = records.rbegin(); next != records.rend(); ++next) segment.stamps.push_back(next->stamp);
  }
  return segment.stamps[piece.record - segment.first_stamp];
}

// Sweeps over the sorted pieces with a heap of those that cover the current offset, the latest on top.
void FileIndex::keep_latest(std::vector<Piece>& pieces) {
  // Equal stamps on different nodes are concurrent writes. Every reader must pick the same one.
  using Candidate = std::tuple<Stamp, uint64_t, uint64_t, uint32_t, const Piece*>;
  std::priority_queue<Candidate> covering;
  std::vector<Piece>& winners = spare_pieces_;
  winners.clear();
  const Piece* last_winner = nullptr;
  FileOffset offset = 0;
  for (auto next = pieces.begin(); next != pieces.end() || !covering.empty();) {
    if (covering.empty()) {
      offset = next->offset;
      if (next + 1 == pieces.end() || next->end() <= next[1].offset) {
        winners.push_back(*next++);  // Stamps matter only where pieces overlap.
        continue;
      }
    }
    for (; next != pieces.end() && next->offset <= offset; ++next) {
      covering.emplace(stamp_of(*next), holder_of(next->segment).token, segments_[next->segment].generation,
                       next->record, &*next);
    }
    const Piece* top = std::get<const Piece*>(covering.top());
    const FileOffset end = std::min(top->end(), next == pieces.end() ? kEndOfLog : next->offset);
    const auto length = static_cast<uint32_t>(end - offset);
    if (top == last_winner) {
      winners.back().length += length;
    } else {
      winners.push_back(
          {offset, length, top->segment, static_cast<uint32_t>(top->position + (offset - top->offset)), top->record});
    }
    last_winner = top;
    offset = end;
    while (!covering.empty() && std::get<const Piece*>(covering.top())->end() <= offset) covering.pop();
  }
  pieces.swap(winners);
}

// Without this, reading a place that is rewritten again and again would take ever longer.
void FileIndex::erase_hidden_runs(const Extent& extent, const std::vector<Piece>& winners) {
  for (Run* run : found_) {
    const Extent whole = visible(*run);
    if (run == &segments_[run->segment].growing || !extent.covers(whole)) continue;
    auto piece = std::ranges::upper_bound(winners, whole.first, {}, &Piece::end);
    const auto from_run = [&] {
      return piece->segment == run->segment && piece->record >= run->record &&
             piece->record < run->record + run->records();
    };
    while (piece != winners.end() && piece->offset < whole.end && !from_run()) ++piece;
    if (piece == winners.end() || piece->offset >= whole.end) run->count = 0;
  }
}

}  // namespace pmembb
