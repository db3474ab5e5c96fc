#include "logstore/parity/combination.hpp"

#include <isa-l/erasure_code.h>

#include <cstring>

namespace pmembb {
namespace {

// Long enough to be worth a read, and short enough to be in the cache still when it is summed.
constexpr uint64_t kChunk = 256 * kKiB;
constexpr size_t kTableSize = 32;  // ISA-L's, for one coefficient.

// Where the bytes of `part` lie in a segment: before its gap, and after it.
std::array<Extent, 2> places_of(const Extent& part, uint64_t first, uint64_t head, uint64_t tail, uint64_t size) {
  const Extent before = part & Extent{0, head};
  const Extent after = part & Extent{head, head + tail};
  return {{{first + before.first, first + before.first + before.size()},
           {size - tail + after.first - head, size - tail + after.first - head + after.size()}}};
}

}  // namespace

void Combination::add(const Survey::Head& member, uint32_t segment, const Unit& source, uint8_t coefficient) {
  terms.at(term_count++) = {member.token, member.node, segment, 0, source.head, length_of(source) - source.head,
                            coefficient};
}

void Combination::add_parity(const Survey::Head& member, uint32_t segment, uint32_t length, uint8_t coefficient) {
  terms.at(term_count++) = {member.token, member.node, segment, ParityHeader::kRoom, length, 0, coefficient};
}

uint8_t coefficient_of(uint32_t row, uint32_t place) {
  uint8_t coefficient = 1;
  for (uint32_t power = 0; power < row * place; ++power) coefficient = gf_mul(coefficient, 2);
  return coefficient;
}

Combination::Outcome Combiner::run(const Combination& combination) {
  using enum Combination::Goal;
  using Outcome = Combination::Outcome;
  const Geometry& geometry = pool_.geometry();
  const Unit& unit = combination.unit.unit;
  const bool is_parity = combination.goal == kParity;
  const uint64_t head = is_parity ? uint64_t{ParityHeader::kRoom} + combination.stripe.length : unit.head;
  const uint64_t tail = is_parity ? 0 : uint64_t{unit.records} * sizeof(Record);
  if (head + tail > geometry.segment_size) return Outcome::kNoRoom;
  // Later writes must win over those of the stripe, even if the node that stamped them is never heard of again.
  pool_.clock().raise(combination.unit.latest);

  if (combination.goal == kRepair) {
    const Segment damaged(pool_, std::min(combination.unit.segment, geometry.segment_count - 1));
    if (damaged.entry().token != log_.token() || !make_unit(combination, damaged)) return Outcome::kUnsound;
    log_.note_repair(damaged);
    return Outcome::kDone;
  }
  const auto segment = log_.take_side_segment(head, combination.kept_free);
  if (!segment) return Outcome::kNoRoom;
  Outcome outcome = Outcome::kNoRoom;
  const auto failure = failure_of([&] {
    if (tail != 0 && !pool_.back(geometry.payload(segment->index()) + (geometry.segment_size - tail), tail)) return;
    const bool sound = is_parity ? make_parity(combination, *segment) : make_unit(combination, *segment);
    if (sound) log_.admit(*segment);
    outcome = sound ? Outcome::kDone : Outcome::kUnsound;
  });
  if (outcome != Outcome::kDone)
    log_.release_side_segments([&](const Segment& side) { return side.index() == segment->index(); });
  if (failure) throw Error(*failure);
  return outcome;
}

bool Combiner::make_parity(const Combination& combination, const Segment& segment) {
  Medium& medium = pool_.medium();
  ParityHeader::Fixed fixed = combination.stripe;
  std::byte* parity = segment.payload() + ParityHeader::kRoom;
  fixed.parity_checksum = ~0U;
  compute(combination, fixed.length, [&](uint64_t position, std::span<const std::byte> bytes) {
    medium.stream(parity + position, bytes.data(), bytes.size());
    fixed.parity_checksum = crc32c(bytes.data(), bytes.size(), fixed.parity_checksum);
  });
  auto& header = *reinterpret_cast<ParityHeader*>(segment.payload());
  header.notes = 0;
  header.checksum = crc32c(&fixed, sizeof fixed);
  header.fixed = fixed;
  medium.flush(&header, medium.streams_need_flush() ? ParityHeader::kRoom + fixed.length : sizeof header);
  medium.fence();
  segment.entry().size_recorded = SegmentEntry::kParity;
  return true;
}

bool Combiner::make_unit(const Combination& combination, Segment segment) {
  const Unit& unit = combination.unit.unit;
  const uint64_t length = length_of(unit);
  compute(combination, round_up(length, kCacheLine), [&](uint64_t position, std::span<const std::byte> bytes) {
    const Extent part{position, position + bytes.size()};
    for (const Extent& place : places_of(part, 0, unit.head, length - unit.head, pool_.geometry().segment_size)) {
      if (place.empty()) continue;
      std::memcpy(segment.payload() + place.first, bytes.data(), place.size());
      pool_.medium().flush(segment.payload() + place.first, place.size());
      bytes = bytes.subspan(place.size());
    }
  });
  pool_.medium().fence();
  if (combination.goal == Combination::Goal::kRebuild) {
    SegmentEntry& entry = segment.entry();
    entry.state = SegmentState::of(unit.generation, unit.records).bits | SegmentState::kSealed;
    entry.generation = unit.generation;
    entry.durable = unit.records;
    entry.size_recorded = combination.unit.size_recorded;
    entry.job = 0;
  }
  if (!segment.verify().empty()) return false;
  pool_.clock().raise(segment.latest_stamp());
  segment.entry().verdict = static_cast<uint64_t>(Verdict::kSound);
  return true;
}

void Combiner::request(const Combination::Term& term, const Extent& part, std::byte* target) {
  const Holder holder{pool_of_(term.node), 0, term.token};
  const Geometry& geometry = holder.geometry(pool_);
  if (term.segment >= geometry.segment_count || uint64_t{term.first} + term.head + term.tail > geometry.segment_size)
    throw Error(Cause::kIo, "the parity of {} names bytes that no segment has", quote(log_.path()));
  std::byte* const end = target + part.size();
  for (const Extent& place : places_of(part, term.first, term.head, term.tail, geometry.segment_size)) {
    if (!place.empty()) holder.get(pool_, geometry.payload(term.segment) + place.first, target, place.size());
    target += place.size();
  }
  std::fill(target, end, std::byte{});
}

// Each chunk is summed while the next is on its way. `length` is a whole number of cache lines.
void Combiner::compute(const Combination& combination, uint64_t length, const Sink& sink) {
  const std::span terms =
      std::span(combination.terms).first(std::min<size_t>(combination.term_count, combination.terms.size()));
  const uint64_t chunk = std::min(kChunk, length);
  if (const uint64_t size = (2 * terms.size() + 1) * chunk; capacity_ < size)
    buffers_ = std::make_unique_for_overwrite<std::byte[]>(capacity_ = size);  // NOLINT(modernize-avoid-c-arrays)
  std::byte* const sum = &buffers_[2 * terms.size() * chunk];
  const auto buffer = [&](uint64_t position, size_t term) {
    return &buffers_[(2 * term + position / chunk % 2) * chunk];
  };
  const auto part_at = [&](uint64_t position) { return Extent{position, std::min(position + chunk, length)}; };
  const auto request_all = [&](uint64_t position) {
    for (size_t i = 0; position < length && i < terms.size(); ++i)
      request(terms[i], part_at(position), buffer(position, i));
  };
  const auto wait_for_all = [&] {
    for (const Combination::Term& term : terms) Holder{pool_of_(term.node)}.wait();
  };

  std::vector<uint8_t> coefficients(terms.size());
  std::ranges::transform(terms, coefficients.begin(), &Combination::Term::coefficient);
  std::vector<uint8_t> tables(kTableSize * terms.size());
  ec_init_tables(std::ssize(terms), 1, coefficients.data(), tables.data());
  std::vector<uint8_t*> sources(terms.size());
  try {
    request_all(0);
    for (uint64_t position = 0; position < length; position += chunk) {
      wait_for_all();
      request_all(position + chunk);
      for (size_t i = 0; i < terms.size(); ++i) sources[i] = reinterpret_cast<uint8_t*>(buffer(position, i));
      auto* target = reinterpret_cast<uint8_t*>(sum);
      const uint64_t size = part_at(position).size();
      ec_encode_data(static_cast<int>(size), std::ssize(terms), 1, tables.data(), sources.data(), &target);
      sink(position, {sum, size});
    }
  } catch (const std::exception&) {
    failure_of(wait_for_all);  // Reads must not land in freed memory.
    throw;
  }
}

}  // namespace pmembb
