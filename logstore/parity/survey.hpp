#pragma once

#include <string>

#include "logstore/log/file_log.hpp"

namespace pmembb {

inline uint32_t length_of(const Unit& unit) { return unit.head + unit.records * sizeof(Record); }

// Tells a stripe from all others. Its units alone decide what each of its rows holds.
struct StripeName {
  uint64_t first_generation;
  uint64_t digest;

  static StripeName of(std::span<const Unit> units);
  auto operator<=>(const StripeName&) const = default;
};

// The sealed segments of one member. Whoever plans keeps no other record of what is protected, so a crash cannot leave
// one wrong. It holds for as long as the member's drain lock is held.
struct Survey {
  struct FoundUnit {
    Unit unit;
    uint64_t bytes;
    Stamp latest;
    uint32_t segment;
    uint16_t size_recorded;
    uint16_t damaged;
  };

  struct FoundParity {
    uint64_t notes;
    uint32_t segment;
    uint32_t row;
    uint32_t count;  // Of its units in `listed`. 0 if its header is damaged.
    uint32_t damaged;
  };

  struct Head {
    uint64_t version;  // Of the charter, as the member knows it.
    uint64_t token;
    uint32_t node;
    uint32_t room;  // Free segments.
    uint64_t writers;
  };

  Head head{};
  std::vector<FoundUnit> units;  // Oldest first.
  std::vector<FoundParity> parities;
  std::vector<Unit> listed;

  // Makes the units persistent first, since parity is of no use if a power cut changes what it covers. With `verify`,
  // it checks whatever nobody has checked yet.
  static Survey of(FileLog log, uint32_t node, bool verify);

  std::string to_bytes() const;
  static Survey from_bytes(std::string_view bytes);
};

// What a sync or close tells the holders of a stripe's rows.
struct StripeNote {
  StripeName stripe;
  uint64_t notes;
};

// Stores such notes, and what each member of the set has had acknowledged. `notes` is sorted by stripe.
void acknowledge(FileLog log, std::span<const StripeNote> notes, std::span<const SetEntry::Share> shares);

// Checks a segment that holds parity.
bool parity_is_sound(const Segment& segment);

}  // namespace pmembb
