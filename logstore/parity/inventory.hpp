#pragma once

#include <map>

#include "logstore/parity/combination.hpp"

namespace pmembb {

// The stripes and units that some members have between them. It refers to their surveys, and knows a member by its
// place among those.
struct Inventory {
  struct PlacedUnit {
    uint32_t member;
    const Survey::FoundUnit* found;
  };
  struct PlacedParity {
    uint32_t member;
    const Survey::FoundParity* found;
  };

  struct Stripe {
    std::span<const Unit> units;
    std::vector<PlacedParity> parities;  // Some may be damaged, or the same row.
    uint64_t notes = 0;                  // Whatever any of them says.

    bool acknowledged() const { return (notes & ParityHeader::kAcknowledged) != 0; }
    // A sound one, if there is any.
    const PlacedParity* row(uint32_t number) const;
  };

  explicit Inventory(std::span<const Survey> surveys);

  // Null if no member has it.
  const PlacedUnit* find(const Unit& unit) const;

  std::map<uint64_t, PlacedUnit> units;  // By generation.
  std::map<StripeName, Stripe> stripes;
  std::vector<PlacedParity> unreadable;  // Their stripes are unknown.
};

// The bytes in each row of a stripe.
uint32_t row_length(std::span<const Unit> units);

// What each of some members is to compute, and which of their parity segments are of no further use after that.
struct Assignments {
  explicit Assignments(size_t members) : combinations(members), useless(members) {}

  bool empty() const { return std::ranges::all_of(combinations, &std::vector<Combination>::empty); }
  void give_up(const Inventory::PlacedParity& parity) { useless[parity.member].push_back(parity.found->segment); }

  std::vector<std::vector<Combination>> combinations;
  std::vector<std::vector<uint32_t>> useless;
};

}  // namespace pmembb
