#pragma once

#include "logstore/parity/inventory.hpp"

namespace pmembb {

// What it takes to cover the units of one set with parity. No member has more than one part of a stripe.
struct ParityPlan {
  enum class Reach {
    kEverything,
    // While the program is writing: as much as makes full stripes, and takes equally from all members. More would leave
    // the units of a slow writer without partners.
    kWholeRounds,
  };

  ParityPlan(std::span<const Survey> set, uint32_t rows, Reach reach);

  bool possible = true;  // Otherwise a pool is too full, or a unit is damaged.
  Assignments assignments;
  std::vector<StripeNote> notes;  // Sorted, and only those that are news.
  std::vector<SetEntry::Share> shares;
  uint64_t newly_acknowledged_bytes = 0;
};

// Divides `count` nodes into sets of nearly equal sizes: at most `size`, unless that would make one too small for
// `losses`. Empty if the nodes are too few.
std::vector<Extent> divide_into_sets(uint32_t count, uint32_t size, uint32_t losses);

}  // namespace pmembb
