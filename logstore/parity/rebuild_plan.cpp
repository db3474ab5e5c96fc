#include "logstore/parity/rebuild_plan.hpp"

#include <isa-l/erasure_code.h>

#include <set>

namespace pmembb {
namespace {

// For the next version of the charter.
constexpr uint32_t kKeptFree = 1;

class RebuildPlanner {
 public:
  RebuildPlanner(std::span<const Survey> members, std::span<const uint32_t> sets, RebuildPlan& plan)
      : members_(members), sets_(sets), plan_(plan), inventory_(members) {
    for (const Survey& member : members) room_.push_back(std::max(member.head.room, kKeptFree) - kKeptFree);
  }

  void run() {
    for (const auto& [name, stripe] : inventory_.stripes) solve(stripe);
    for (const auto& [name, stripe] : inventory_.stripes) {
      for (const Unit& unit : stripe.units) {
        if (stripe.acknowledged() && inventory_.find(unit) == nullptr && solved_.insert(unit.generation).second)
          plan_.lost.push_back(unit.bounds);
      }
    }
    std::set<uint32_t> members;
    for (const Inventory::PlacedParity& parity : inventory_.unreadable) members.insert(parity.member);
    plan_.members_with_unreadable_parity = members.size();
  }

 private:
  using Row = Inventory::PlacedParity;

  bool is_sound(const Unit& unit) const {
    const Inventory::PlacedUnit* placed = inventory_.find(unit);
    return placed != nullptr && placed->found->damaged == 0 && placed->found->unit.records >= unit.records;
  }

  void solve(const Inventory::Stripe& stripe) {
    std::vector<uint32_t> unknown;
    std::set<uint32_t> involved;
    for (uint32_t place = 0; place < stripe.units.size(); ++place) {
      if (!is_sound(stripe.units[place])) unknown.push_back(place);
      if (const auto* placed = inventory_.find(stripe.units[place])) involved.insert(placed->member);
    }
    for (const Row& parity : stripe.parities) {
      involved.insert(parity.member);
      if (unknown.empty()) plan_.assignments.give_up(parity);
    }
    std::vector<const Row*> rows;
    for (uint32_t row = 0; row < ParityHeader::kMostRows && rows.size() < unknown.size(); ++row) {
      if (const Row* parity = stripe.row(row)) rows.push_back(parity);
    }
    if (unknown.empty() || rows.size() < unknown.size()) return;

    // Each row, less the units that are there, is a sum of the unknown ones. The inverse leads back to those.
    std::vector<uint8_t> weights;
    for (const Row* row : rows) {
      for (const uint32_t place : unknown) weights.push_back(coefficient_of(row->found->row, place));
    }
    std::vector<uint8_t> inverse(weights.size());
    gf_invert_matrix(weights.data(), inverse.data(), std::ssize(rows));
    for (size_t i = 0; i < unknown.size(); ++i) {
      if (!solved_.insert(stripe.units[unknown[i]].generation).second) continue;
      assign(stripe, unknown[i], sum_for(stripe, rows, std::span(inverse).subspan(i * rows.size(), rows.size())),
             involved);
    }
  }

  Combination sum_for(const Inventory::Stripe& stripe, std::span<const Row* const> rows,
                      std::span<const uint8_t> factors) const {
    Combination combination{Combination::Goal::kRebuild, kKeptFree};
    for (size_t i = 0; i < rows.size(); ++i)
      combination.add_parity(members_[rows[i]->member].head, rows[i]->found->segment, row_length(stripe.units),
                             factors[i]);
    for (uint32_t place = 0; place < stripe.units.size(); ++place) {
      if (!is_sound(stripe.units[place])) continue;
      uint8_t coefficient = 0;
      for (size_t i = 0; i < rows.size(); ++i)
        coefficient ^= gf_mul(factors[i], coefficient_of(rows[i]->found->row, place));
      const auto [member, found] = *inventory_.find(stripe.units[place]);
      combination.add(members_[member].head, found->segment, stripe.units[place], coefficient);
    }
    return combination;
  }

  // A member of the same set that has no part of the stripe is best, since the stripe's parity then stays of use.
  void assign(const Inventory::Stripe& stripe, uint32_t place, Combination combination, std::set<uint32_t>& involved) {
    combination.unit = {.unit = stripe.units[place], .size_recorded = static_cast<uint16_t>(stripe.notes >> place & 1)};
    if (const Inventory::PlacedUnit* damaged = inventory_.find(stripe.units[place])) {
      combination.goal = Combination::Goal::kRepair;
      combination.unit.segment = damaged->found->segment;
      return plan_.assignments.combinations[damaged->member].push_back(combination);
    }
    const uint32_t own_set = sets_[stripe.parities.front().member];
    const auto merit = [&](uint32_t member) {
      return std::tuple(room_[member] != 0, sets_[member] == own_set, !involved.contains(member), room_[member]);
    };
    uint32_t best = 0;
    for (uint32_t member = 1; member < members_.size(); ++member) best = merit(member) > merit(best) ? member : best;
    plan_.lacks_room = plan_.lacks_room || room_[best] == 0;
    if (room_[best] == 0) return;
    --room_[best];
    involved.insert(best);
    plan_.assignments.combinations[best].push_back(combination);
  }

  const std::span<const Survey> members_;
  const std::span<const uint32_t> sets_;
  RebuildPlan& plan_;
  const Inventory inventory_;
  std::vector<uint32_t> room_;
  std::set<uint64_t> solved_;
};

}  // namespace

RebuildPlan::RebuildPlan(std::span<const Survey> members, std::span<const uint32_t> sets)
    : assignments(members.size()) {
  RebuildPlanner(members, sets, *this).run();
}

}  // namespace pmembb
