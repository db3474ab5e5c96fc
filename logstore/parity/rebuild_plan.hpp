#pragma once

#include "logstore/parity/inventory.hpp"

namespace pmembb {

// What it takes to give a charter's members back the units that their parity lists, and that they lack or have damaged.
struct RebuildPlan {
  // `sets` has each member's. The assignments give up the parity of the stripes that lack nothing.
  RebuildPlan(std::span<const Survey> members, std::span<const uint32_t> sets);

  Assignments assignments;
  bool lacks_room = false;  // For some of the units, which a later plan must see to.
  // Acknowledged units that no member has, and that too little is left to find.
  std::vector<Extent> lost;
  // The members that have parity whose header is damaged. What that covered is unknown.
  uint32_t members_with_unreadable_parity = 0;
};

}  // namespace pmembb
