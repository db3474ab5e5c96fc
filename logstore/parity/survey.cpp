#include "logstore/parity/survey.hpp"

#include "base/bytes.hpp"
#include "logstore/log/membership.hpp"

namespace pmembb {
namespace {

Survey::FoundUnit found_unit(const Segment& segment, uint64_t segment_size) {
  const SegmentEntry& entry = segment.entry();
  const Record last = segment.record(segment.records() - 1);
  const bool damaged =
      entry.verdict == static_cast<uint64_t>(Verdict::kDamaged) || !last.valid(entry.generation, segment_size);
  const auto head = static_cast<uint32_t>(round_up(last.position + last.bytes(), kCacheLine));
  return {{entry.generation, damaged ? 0 : head, segment.records(), {entry.first, entry.end}},
          entry.bytes,
          segment.latest_stamp(),
          segment.index(),
          entry.size_recorded != 0,
          damaged};
}

std::span<const Unit> units_of(const ParityHeader& header) {
  return std::span(header.fixed.units).first(header.fixed.count);
}

}  // namespace

StripeName StripeName::of(std::span<const Unit> units) {
  return {units.front().generation, crc32c(units.data(), units.size_bytes())};
}

bool parity_is_sound(const Segment& segment) {
  const ParityHeader* header = segment.parity();
  return header != nullptr &&
         crc32c(segment.payload() + ParityHeader::kRoom, header->fixed.length) == header->fixed.parity_checksum;
}

Survey Survey::of(FileLog log, uint32_t node, bool verify) {
  Pool& pool = log.pool();
  std::vector<Segment> segments = log.segments();
  std::erase_if(segments, [](const Segment& segment) { return !segment.state().sealed(); });
  log.persist_sealed();
  if (verify) log.verify(UINT64_MAX, {});

  Survey survey{{Membership(log).read().terms.version, log.token(), node, pool.free_segments(UINT32_MAX),
                 log.entry().polled.writers}};
  for (const Segment& segment : segments) {
    if (!segment.entry().holds_parity()) {
      if (segment.records() != 0) survey.units.push_back(found_unit(segment, pool.geometry().segment_size));
    } else if (const ParityHeader* header = segment.parity()) {
      Word& verdict = segment.entry().verdict;
      if (verify && verdict != static_cast<uint64_t>(Verdict::kSound))
        verdict = static_cast<uint64_t>(parity_is_sound(segment) ? Verdict::kSound : Verdict::kDamaged);
      survey.parities.push_back({header->notes, segment.index(), header->fixed.row, header->fixed.count,
                                 verdict == static_cast<uint64_t>(Verdict::kDamaged)});
      std::ranges::copy(units_of(*header), std::back_inserter(survey.listed));
    } else {
      survey.parities.push_back({.segment = segment.index(), .damaged = 1});
    }
  }
  std::ranges::sort(survey.units, {}, [](const FoundUnit& found) { return found.unit.generation; });
  return survey;
}

std::string Survey::to_bytes() const { return pack(head, units, parities, listed); }

Survey Survey::from_bytes(std::string_view bytes) {
  Survey survey;
  unpack(bytes, survey.head, survey.units, survey.parities, survey.listed);
  return survey;
}

void acknowledge(FileLog log, std::span<const StripeNote> notes, std::span<const SetEntry::Share> shares) {
  Medium& medium = log.pool().medium();
  for (const Segment& segment : notes.empty() ? std::vector<Segment>() : log.segments()) {
    ParityHeader* header = segment.entry().holds_parity() ? segment.parity() : nullptr;
    if (header == nullptr) continue;
    const StripeName name = StripeName::of(units_of(*header));
    const auto note = std::ranges::lower_bound(notes, name, {}, &StripeNote::stripe);
    if (note == notes.end() || note->stripe != name) continue;
    header->notes = note->notes;
    medium.flush(header, kCacheLine);
  }
  const PoolLocks::Held lock = log.lock();
  Membership(log).set_shares(shares);
  medium.fence();
}

}  // namespace pmembb
