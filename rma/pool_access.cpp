#include "rma/pool_access.hpp"

#include "base/bytes.hpp"

namespace pmembb {
namespace {

constexpr uint64_t kMostZeros = kMiB;
// Less is quicker to copy, with its header.
constexpr uint64_t kFewestByPages = 64 * kKiB;

// A table of the pool.
struct Table {
  Table(LogOffset start, uint64_t item_size, uint64_t count)
      : first(static_cast<uint64_t>(start)), item_size(item_size), end(first + item_size * count) {}

  bool holds(const Extent& place) const { return Extent{first, end}.covers(place); }
  uint32_t index_of(const Extent& place) const { return (place.first - first) / item_size; }
  bool holds_in_one_item(const Extent& place) const {
    return holds(place) && place.end <= first + (index_of(place) + 1) * item_size;
  }
  bool holds_whole_items(const Extent& place) const {
    return holds(place) && (place.first - first) % item_size == 0 && place.size() % item_size == 0;
  }

  uint64_t first, item_size, end;
};

// A word at a time, since others are changing them.
std::string copy_words(const Pool& pool, const Extent& place) {
  std::string bytes;
  bytes.reserve(place.size());
  for (uint64_t offset = place.first; offset < place.end; offset += sizeof(Word)) {
    bytes += bytes_of(static_cast<uint64_t>(pool.at<Word>(LogOffset{offset})));
  }
  return bytes;
}

std::string copy_own_entries(const Pool& pool, uint64_t token, const Extent& place) {
  std::string bytes;
  bytes.reserve(place.size());
  for (uint64_t offset = place.first; offset < place.end; offset += sizeof(SegmentEntry)) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the entry may change hands after the check.
    const SegmentEntry entry = pool.at<SegmentEntry>(LogOffset{offset});
    entry.token == token || entry.caches(token) ? bytes.append(bytes_of(entry)) : bytes.append(sizeof entry, '\0');
  }
  return bytes;
}

// Nothing if the read is not allowed.
std::optional<AccessedBytes> read_for_log(const Pool& pool, uint64_t token, const Extent& place) {
  const Geometry& geometry = pool.geometry();
  const auto zeros = [&] { return AccessedBytes{{}, std::string(place.size(), '\0')}; };
  if (token == 0) return place.size() <= kMostZeros ? std::optional(zeros()) : std::nullopt;
  // A segment changes hands only after its log's epoch has, which the reader checks.
  if (const Table segments(geometry.segments, geometry.segment_size, geometry.segment_count);
      segments.holds_in_one_item(place)) {
    const SegmentEntry& entry = pool.segment(segments.index_of(place));
    const uint64_t owner = entry.token;
    if (owner == 0 ? !entry.caches(token) : owner != token && owner != side_token(token)) return zeros();
    const MediumKind kind = pool.medium().kind();
    const bool by_pages = place.size() >= kFewestByPages && (kind == MediumKind::kTmpfs || kind == MediumKind::kDisk);
    return AccessedBytes{{&pool.at<char>(LogOffset{place.first}), place.size()},
                         {},
                         by_pages ? &pool.file().descriptor() : nullptr,
                         place.first};
  }
  if (Table(geometry.entries, sizeof(SegmentEntry), geometry.segment_count).holds_whole_items(place)) {
    return AccessedBytes{{}, copy_own_entries(pool, token, place)};
  }
  if (place.first % sizeof(Word) != 0 || place.end % sizeof(Word) != 0) return std::nullopt;
  if (const Table files(geometry.files, sizeof(FileEntry), geometry.file_count); files.holds_in_one_item(place)) {
    const AccessedBytes words{{}, copy_words(pool, place)};
    return pool.file_entry(files.index_of(place)).token == token ? words : zeros();
  }
  const Extent zones{static_cast<uint64_t>(geometry.zones), static_cast<uint64_t>(geometry.backing)};
  if (zones.covers(place) || Table(Geometry::kState, sizeof(PoolState), 1).holds(place)) {
    return AccessedBytes{{}, copy_words(pool, place)};
  }
  return std::nullopt;
}

std::optional<AccessedBytes> add_to_cell(Pool& pool, uint64_t amount, const Extent& place) {
  const Table cells(Geometry::kCells, sizeof(Cell), pool.geometry().cell_count);
  if (place.first % sizeof(Word) != 0 || !cells.holds(place)) return std::nullopt;
  Cell& cell = pool.at<Cell>(pool.geometry().cell(cells.index_of(place)));
  Word& word = pool.at<Word>(LogOffset{place.first});
  if (cell.job != pool.job() || &word == &cell.job) return std::nullopt;
  return AccessedBytes{{}, pack(word.add(static_cast<int64_t>(amount)))};
}

}  // namespace

AccessedBytes serve_access(Pool& pool, const PoolAccess& access) {
  const auto offset = static_cast<uint64_t>(access.offset);
  std::optional<AccessedBytes> bytes;
  if (std::max(offset, access.size) <= pool.geometry().size) {
    bytes = access.size == 0 ? add_to_cell(pool, access.operand, {offset, offset + sizeof(Word)})
                             : read_for_log(pool, access.operand, {offset, offset + access.size});
  }
  if (!bytes) throw Error(Cause::kBadArgument, "{} bytes at {} are no part of this job's logs", access.size, offset);
  return std::move(*bytes);
}

}  // namespace pmembb
