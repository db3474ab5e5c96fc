#include "logstore/log/charter.hpp"

#include <cstring>

namespace pmembb {
namespace {

uint32_t checksum_of(const CharterHeader& header, std::span<const MemberEntry> members) {
  return crc32c(members.data(), members.size_bytes(), crc32c(&header.count, sizeof header.count + sizeof header.terms));
}

}  // namespace

std::vector<Extent> Charter::sets() const {
  std::vector<Extent> sets;
  for (size_t place = 0; place < members.size(); ++place) {
    if (place == 0 || members[place].set != members[place - 1].set) sets.push_back({place, place});
    ++sets.back().end;
  }
  return sets;
}

std::vector<SetEntry> Charter::set_entries() const {
  std::vector<SetEntry> entries;
  for (const Extent& set : sets()) {
    SetEntry entry{terms, static_cast<uint32_t>(set.size())};
    for (uint32_t place = 0; place < entry.count; ++place) entry.members.at(place) = members[set.first + place];
    for (; entry.own_place < entry.count; ++entry.own_place) {
      entry.own_number = entries.size();
      entries.push_back(entry);
    }
  }
  return entries;
}

std::optional<uint32_t> Charter::store(const FileLog& keeper, uint32_t kept_free) const {
  const std::span list(members);
  const uint64_t size = sizeof(CharterHeader) + list.size_bytes();
  Pool& pool = keeper.pool();
  const PoolLocks::Held lock = keeper.lock();
  if (size > pool.geometry().segment_size || members.size() > kMostMembers) return std::nullopt;
  const auto segment = keeper.take_side_segment(size, kept_free);
  if (!segment) return std::nullopt;
  CharterHeader header{0, static_cast<uint32_t>(members.size()), terms};
  header.checksum = checksum_of(header, list);
  std::memcpy(segment->payload(), &header, sizeof header);
  std::memcpy(segment->payload() + sizeof header, list.data(), list.size_bytes());
  pool.medium().flush(segment->payload(), size);
  pool.medium().fence();
  return segment->index();
}

std::optional<Charter> Charter::load(Pool& pool, const Holder& keeper, uint32_t segment, const CharterMark& mark) {
  const Geometry& geometry = keeper.geometry(pool);
  if (segment >= geometry.segment_count) return std::nullopt;
  // A keeper that has gone leaves the bytes behind, and reading space that was never backed could raise a signal.
  if (keeper.remote == nullptr && pool.segment(segment).token != side_token(keeper.token)) return std::nullopt;
  CharterHeader header{};
  keeper.get(pool, geometry.payload(segment), &header);
  keeper.wait();
  if (header.terms.lineage != mark.lineage || header.terms.version != mark.version ||
      header.count >= geometry.segment_size / sizeof(MemberEntry)) {
    return std::nullopt;
  }
  Charter charter{header.terms, std::vector<MemberEntry>(header.count)};
  keeper.get(pool, geometry.payload(segment) + sizeof header, charter.members.data(), header.count);
  keeper.wait();
  return header.checksum == checksum_of(header, charter.members) ? std::optional(std::move(charter)) : std::nullopt;
}

void Charter::drop_all_but(const FileLog& member, uint64_t version) {
  const PoolLocks::Held lock = member.lock();
  member.release_side_segments([&](const Segment& segment) {
    return reinterpret_cast<const CharterHeader*>(segment.payload())->terms.version != version;
  });
}

}  // namespace pmembb
