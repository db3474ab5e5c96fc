// The part of FileIndex that decides which record's bytes stand at each offset.

#include <bit>
#include <queue>
#include <tuple>

#include "logstore/index/file_index.hpp"

namespace pmembb {
namespace {

// Bounds the memory of one resolution.
constexpr uint64_t kMostPieces = 64 * kKiB;
// Other nodes' records are fetched for their stamps, so many in a round trip, and across gaps of so many.
constexpr uint32_t kRecordsAtOnce = 32 * 1024;
constexpr uint32_t kLongestRecordGap = 64;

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

void FileIndex::resolve(const Extent& wanted, Resolution& resolution, bool by_record) {
  resolve_within(wanted, resolution, by_record);
  if (resolution.contested) erase_runs_hidden_beyond(Extent{wanted.first, resolution.end} & bounds_);
}

void FileIndex::resolve_within(const Extent& wanted, Resolution& resolution, bool by_record) {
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

  list_pieces(extent, by_record, resolution.pieces);
  const auto overlap = [](const Piece& a, const Piece& b) { return a.end() > b.offset; };
  resolution.contested = std::ranges::adjacent_find(resolution.pieces, overlap) != resolution.pieces.end();
  if (!resolution.contested) return;
  if (!by_record) list_pieces(extent, true, resolution.pieces);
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
  // Two or three writes far apart make a run by chance, and everything between them would be searched.
  if (!run.contiguous() && ahead.count <= kReadsBeforeFollowing) return;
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

// Only those of pieces that overlap another.
void FileIndex::read_stamps(std::span<const Piece> pieces) {
  stamps_.resize(pieces.size());
  std::vector<uint32_t> remote;
  FileOffset reach = 0;
  uint32_t last_segment = UINT32_MAX;
  for (uint32_t i = 0; i < pieces.size(); reach = std::max(reach, pieces[i++].end())) {
    const Piece& piece = pieces[i];
    if (reach <= piece.offset && (i + 1 == pieces.size() || piece.end() <= pieces[i + 1].offset)) continue;
    if (std::exchange(last_segment, piece.segment) != piece.segment) depend_on(piece.segment);
    if (const IndexedSegment& segment = segments_[piece.segment]; segment.payload != nullptr) {
      stamps_[i] = pool_.at<Record>(pool_.geometry().record(segment.index, piece.record)).stamp;
    } else {
      remote.push_back(i);
    }
  }
  std::ranges::sort(remote, {}, [&](uint32_t i) { return uint64_t{pieces[i].segment} << 32 | pieces[i].record; });
  for (std::span rest(remote); !rest.empty();) rest = rest.subspan(fetch_stamps(pieces, rest));
}

// Fetches the stamps of the first of `wanted`, which are sorted by segment and record, and returns for how many.
size_t FileIndex::fetch_stamps(std::span<const Piece> pieces, std::span<const uint32_t> wanted) {
  struct Stretch {
    uint32_t segment;
    uint32_t first;
    uint32_t last;
    size_t pieces = 0;
  };
  std::vector<Stretch> stretches;
  size_t count = 0;
  size_t records = 0;
  for (; count < wanted.size() && records < kRecordsAtOnce; ++count, ++stretches.back().pieces) {
    const Piece& piece = pieces[wanted[count]];
    Stretch* open = stretches.empty() ? nullptr : &stretches.back();
    if (open != nullptr && open->segment == piece.segment && piece.record <= open->last + kLongestRecordGap) {
      records += piece.record - std::exchange(open->last, piece.record);
    } else {
      stretches.push_back({piece.segment, piece.record, piece.record});
      ++records;
    }
  }
  records_.resize(records);
  Record* room = records_.data();
  for (const auto& [segment, first, last, unused] : stretches) {
    const Holder& holder = holder_of(segment);
    holder.get(pool_, holder.geometry(pool_).record(segments_[segment].index, last), room, last - first + 1);
    room += last - first + 1;
  }
  for (const Stretch& stretch : stretches) holder_of(stretch.segment).wait();
  room = records_.data();
  for (const auto& [segment, first, last, of_stretch] : stretches) {
    for (const uint32_t i : wanted.first(of_stretch)) stamps_[i] = room[last - pieces[i].record].stamp;
    wanted = wanted.subspan(of_stretch);
    room += last - first + 1;
  }
  return count;
}

// Sweeps over the sorted pieces with a heap of those that cover the current offset, the latest on top.
void FileIndex::keep_latest(std::vector<Piece>& pieces) {
  // Equal stamps on different nodes are concurrent writes. Every reader must pick the same one.
  using Candidate = std::tuple<Stamp, uint64_t, uint64_t, uint32_t, const Piece*>;
  std::priority_queue<Candidate> covering;
  read_stamps(pieces);
  std::vector<Piece>& winners = spare_pieces_;
  winners.clear();
  const Piece* last_winner = nullptr;
  FileOffset offset = 0;
  for (auto next = pieces.begin(); next != pieces.end() || !covering.empty();) {
    if (covering.empty()) {
      offset = next->offset;
      if (next + 1 == pieces.end() || next->end() <= next[1].offset) {
        winners.push_back(*next++);
        continue;
      }
    }
    for (; next != pieces.end() && next->offset <= offset; ++next) {
      covering.emplace(stamps_[next - pieces.begin()], holder_of(next->segment).token,
                       segments_[next->segment].generation, next->record, &*next);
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

// A read of part of such a place shows only that its runs are hidden there. Once many have gathered, all of them are
// resolved. If that leaves many, the next time waits until there are twice as many.
void FileIndex::erase_runs_hidden_beyond(const Extent& extent) {
  constexpr uint64_t kSmallestCrowd = 8;
  const auto sticks_out = [&](const Run* run) {
    return run->count != 0 && !extent.covers(visible(*run)) && visible(*run).size() <= kMiB;
  };
  const auto crowd = [&] { return std::ranges::count_if(found_, sticks_out); };
  const auto limit = static_cast<int64_t>(std::max(kSmallestCrowd, 2 * crowd_));
  if (std::ssize(found_) <= limit || crowd() <= limit) return;
  Extent bounds = kNowhere;
  for (const Run* run : found_) {
    if (sticks_out(run)) bounds |= visible(*run);
  }
  Resolution resolution;
  resolve_within(bounds & known(), resolution, false);
  find(extent);
  crowd_ = crowd();
}

}  // namespace pmembb
