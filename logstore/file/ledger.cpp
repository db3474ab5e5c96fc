#include "logstore/file/ledger.hpp"

#include <cstring>

#include "base/error.hpp"

namespace pmembb {
namespace {

constexpr Magic kLedgerMagic{'P', 'M', 'E', 'M', 'B', 'B', 'L', '1'};

Error damaged_ledger(const RealFile& file) { return {Cause::kIo, "the ledger {} is damaged", quote(file.path())}; }

void read_exactly(const RealFile& file, uint64_t position, void* target, size_t size) {
  if (file.read(position, static_cast<std::byte*>(target), size) != size) throw damaged_ledger(file);
}

uint64_t distance(LogOffset from, LogOffset to) { return static_cast<uint64_t>(to) - static_cast<uint64_t>(from); }

}  // namespace

// Where the parts begin. The header comes first.
struct Ledger::Layout {
  Layout(const Geometry& geometry, uint32_t segments)
      : entries(zones + distance(geometry.zones, geometry.backing)),
        positions(entries + segments * sizeof(SegmentEntry)),
        records(positions + (segments + 1) * sizeof(uint64_t)) {}

  uint64_t file = sizeof(Header);
  uint64_t zones = file + sizeof(FileEntry);
  uint64_t entries;
  uint64_t positions;  // Of each segment's records, and of the end.
  uint64_t records;
};

void Ledger::write(const FileLog& log, RealFile& target) {
  Pool& pool = log.pool();
  const Geometry& geometry = pool.geometry();
  const Header header{kLedgerMagic,
                      geometry.size,
                      geometry.shape(),
                      log.token(),
                      log.slot(),
                      pool.segments_in_use(),
                      log.entry().polled.bounds.extent()};
  const Layout layout(geometry, header.segments);
  const auto put = [&](uint64_t position, const void* bytes, size_t size) {
    if (size != 0) target.write(position, static_cast<const std::byte*>(bytes), size);
  };
  std::vector<SegmentEntry> entries(header.segments);
  std::vector<uint64_t> positions{layout.records};
  for (uint32_t index = 0; index < header.segments; ++index) {
    const Segment segment(pool, index);
    const uint32_t records = segment.entry().token == log.token() ? segment.records() : 0;
    if (records != 0) {
      entries[index] = segment.entry();
      put(positions.back(), &segment.record(records - 1), records * sizeof(Record));
    }
    positions.push_back(positions.back() + records * sizeof(Record));
  }
  put(0, &header, sizeof header);
  put(layout.file, &log.entry(), sizeof(FileEntry));
  put(layout.zones, pool.address(geometry.zones), layout.entries - layout.zones);
  put(layout.entries, entries.data(), layout.positions - layout.entries);
  put(layout.positions, positions.data(), layout.records - layout.positions);
}

Ledger::Header Ledger::read_header(const RealFile& file) {
  Header header{};
  read_exactly(file, 0, &header, sizeof header);
  if (header.magic != kLedgerMagic || header.pool_size < kSmallestPool || !header.shape.suits(header.pool_size))
    throw damaged_ledger(file);
  return header;
}

Ledger::Ledger(std::unique_ptr<RealFile> file)
    : file_(std::move(file)), header_(read_header(*file_)), geometry_(header_.pool_size, header_.shape) {}

uint64_t Ledger::position_of(LogOffset offset, size_t size) const {
  const Layout layout(geometry_, header_.segments);
  if (offset < geometry_.entries) return layout.file + distance(geometry_.file(header_.slot), offset);
  if (offset < geometry_.zones) return layout.entries + distance(geometry_.entries, offset);
  if (offset < geometry_.segments) return layout.zones + distance(geometry_.zones, offset);
  // Records fill a segment from its end.
  const auto segment = static_cast<uint32_t>(distance(geometry_.segments, offset) / geometry_.segment_size);
  Extent records;
  read_exactly(*file_, layout.positions + segment * sizeof(uint64_t), &records, sizeof records);
  const uint64_t before_end = distance(offset, geometry_.payload(segment + 1));
  if (before_end > records.size() || size > before_end) throw damaged_ledger(*file_);
  return records.end - before_end;
}

void Ledger::get(uint64_t /*token*/, LogOffset offset, void* target, size_t size) {
  if (offset >= geometry_.entries && offset < geometry_.zones) {
    std::memset(target, 0, size);  // Entries that have never been used are left out.
    const LogOffset end = std::max(geometry_.entry(header_.segments), offset);
    size = std::min(size, distance(offset, end));
  }
  if (offset >= geometry_.files) return read_exactly(*file_, position_of(offset, size), target, size);
  const uint64_t segments_in_use = header_.segments;  // An index needs nothing else of a pool's state.
  std::memcpy(target, &segments_in_use, std::min(size, sizeof segments_in_use));
}

}  // namespace pmembb
