#pragma once

#include "logstore/log/holder.hpp"
#include "logstore/parity/survey.hpp"

namespace pmembb {

// One segment's bytes, as a sum of other segments' over GF(2^8). Making parity and rebuilding a unit are both this.
struct Combination {
  enum class Goal : uint32_t {
    kParity,
    kRebuild,  // Of a unit that no member has.
    kRepair,   // Of one that is damaged, in its place.
  };

  // The `head` bytes from `first` on and then the segment's last `tail`, followed by zeros.
  struct Term {
    uint64_t token;
    uint32_t node;
    uint32_t segment;
    uint32_t first, head, tail;
    uint32_t coefficient;
  };

  enum class Outcome : uint8_t { kDone, kNoRoom, kUnsound };

  Goal goal;
  uint32_t kept_free;          // So many of the pool's segments must stay free.
  ParityHeader::Fixed stripe;  // For parity, without its checksum.
  Survey::FoundUnit unit;      // For the others. Parity needs only the latest stamp.
  std::array<Term, SetEntry::kMostMembers> terms;
  uint32_t term_count;

  void add(const Survey::Head& member, uint32_t segment, const Unit& source, uint8_t coefficient);
  void add_parity(const Survey::Head& member, uint32_t segment, uint32_t length, uint8_t coefficient);
};

// A unit's weight in a row. With these, any two units of a stripe can be found from the rest and both rows.
uint8_t coefficient_of(uint32_t row, uint32_t place);

// Gives a member the results of combinations, for which it pulls the terms with one-sided reads. A result counts only
// once it is whole and persistent. The drain locks of all the logs must be held. Not thread-safe.
class Combiner {
 public:
  // `pool_of` gives null for this node.
  Combiner(const FileLog& log, std::function<RemotePool*(uint32_t node)> pool_of)
      : log_(log), pool_(log.pool()), pool_of_(std::move(pool_of)) {}

  Combination::Outcome run(const Combination& combination);

 private:
  using Sink = std::function<void(uint64_t position, std::span<const std::byte>)>;

  bool make_parity(const Combination& combination, const Segment& segment);
  bool make_unit(const Combination& combination, Segment segment);
  void compute(const Combination& combination, uint64_t length, const Sink& sink);
  void request(const Combination::Term& term, const Extent& part, std::byte* target);

  FileLog log_;
  Pool& pool_;
  const std::function<RemotePool*(uint32_t)> pool_of_;
  std::unique_ptr<std::byte[]> buffers_;  // NOLINT(modernize-avoid-c-arrays): a vector would clear them.
  uint64_t capacity_ = 0;
};

}  // namespace pmembb
